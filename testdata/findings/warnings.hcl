user "ops" { tags = ["adminstrator"] } # want misspelt: Did you mean "administrator"

vhost "spelling" {
  exchange "direct" { type = "direct" }

  exchange "prefixed" {
    type      = "fanout"
    arguments = { x-alternate-exchange = "direct" } # want misspelt: Did you mean "alternate-exchange"
  }

  queue "near" {
    arguments = { x-mesage-ttl = 1, x-team = "fine" } # want misspelt: Did you mean "x-message-ttl"

    binding {
      source       = "direct"
      routing_keys = ["a.*", "a*"] # want wildcard-on-direct: "a.*"
    }

    binding {
      source       = "amq.fanout"
      routing_keys = ["k"] # want key-ignored: ignores the routing key
    }
  }

  queue "transient" { durable = false }  # want deprecated: From 4.3 on
  queue "lazy" { queue_mode = "lazy" }   # want deprecated: ignores queue_mode
  queue "quorum" { type = "quorum" }     # want delivery-limit-drops: 20 times
}

vhost "dead-letters" {
  exchange "empty" { type = "fanout" }
  exchange "keyed" { type = "direct" }

  queue "missing" { dead_letter_exchange = "emtpy" } # want missing-exchange: Did you mean "empty"
  queue "nowhere" { dead_letter_exchange = "empty" } # want dead-letter-nowhere: No queue is bound

  queue "wrong key" {
    dead_letter_exchange    = "keyed"
    dead_letter_routing_key = "other" # want dead-letter-nowhere: reaches no queue
  }

  queue "loop" {
    message_ttl          = "1s"
    dead_letter_exchange = "keyed" # want dead-letter-cycle: by expiry alone

    binding {
      source       = "keyed"
      routing_keys = ["k"]
    }
  }
}

vhost "alternates" {
  exchange "rest" { type = "fanout" }

  exchange "front" {
    type               = "topic"
    alternate_exchange = "rest"
  }

  exchange "dead end" {
    type = "direct"

    binding {
      source       = "front" # want alternate-suppressed: keeps it from the alternate exchange
      routing_keys = ["a.#"]
    }
  }

  queue "kept" {
    binding { source = "rest" }
  }
}

vhost "policies" {
  queue "tied" {}
  queue "own" { max_length = 5 }
  queue "log" { type = "stream" }

  policy "one" {
    pattern    = "^tied"
    priority   = 1 # want policy-tie: may pick either
    definition = { max-length = 1 }
  }

  policy "two" {
    pattern    = "tied"
    priority   = 1
    definition = { max-length = 2 }
  }

  policy "higher" {
    pattern    = "^own"
    definition = { max-length = 10 } # want policy-overridden: own argument, 5, wins
  }

  policy "ttl" {
    pattern    = "^log"
    definition = { message-ttl = 1000, max-length-bytes = 1000 } # want policy-skipped: skip the whole policy
  }

  policy "mirror" {
    pattern    = "^none"
    definition = { ha-mode = "all" } # want deprecated: no classic queue mirroring
  }
}
