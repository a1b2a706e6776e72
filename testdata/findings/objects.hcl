vhost "shop" {
  default_queue_type = "quorom"            # want invalid: Did you mean "quorum"
  limits             = { max-queue = 1 }   # want invalid: Did you mean "max-queues"
  tags               = ["a,b"]             # want invalid: splits tags at commas

  exchange "topic" { type = "topic" }
  exchange "typo" { type = "topik" } # want invalid: Did you mean "topic"
  exchange "headers" { type = "headers" }
  exchange "hash" { type = "x-consistent-hash" }
  exchange "amq.mine" { type = "direct" } # want invalid: reserved by the broker

  exchange "long" {
    name = format("%256s", "") # want invalid: 256 bytes long
    type = "direct"
  }

  queue ".." {}         # want invalid: cannot address
  queue "a\nb" {}       # want invalid: strips line breaks
  queue "rmqtf.lock" {} # want invalid: reserved for rmqtf

  queue "bindings" {
    binding { source = "topc" } # want undeclared: Did you mean "topic"
    binding { source = "" }     # want invalid: takes no bindings
    binding { source = "hash" } # want invalid: takes a weight

    binding {
      source       = "topic"
      routing_keys = ["a~b", "fine~"] # want invalid: fail every listing
      arguments    = { a = 1 }
    }

    binding {
      source    = "headers"
      arguments = { x-match = "every" } # want invalid: "all", "any"
    }
  }

  queue "moved" { moved_from = "bindings" } # want invalid: still declared

  policy "keys" {
    pattern    = "*"                   # want invalid: not globs
    apply_to   = "queue"               # want invalid: Did you mean "queues"
    definition = { x-message-ttl = 1 } # want invalid: Did you mean "message-ttl"
  }

  policy "values" {
    pattern    = "^(?!a)\\Q.\\Eb++"
    definition = { message-ttl = "1m" } # want invalid: Write 60000.
  }

  operator_policy "cap" {
    pattern    = ""
    definition = { dead-letter-exchange = "topic" } # want invalid: refuses the key
  }

  shovel "once" {
    definition = { src-uri = "amqp://", src-queue = "a", dest-uri = "amqp://", src-delete-after = "queue-length" } # want invalid: every apply would run it again
  }

  federation_upstream "up" {
    definition = { uri = "host:5672" } # want invalid: not an AMQP URI
  }

  parameter "limits" {
    component = "vhost-limits" # want invalid: attribute of the vhost
    value     = {}
  }

  topic_permission "app" {
    exchange = "" # want invalid: cannot address
    write    = ""
    read     = ""
  }
}

vhost "types" {
  queue "ranges" {
    message_ttl             = -1     # want invalid: from 0 to 315360000000
    expires                 = 0      # want invalid: from 1 to
    max_priority            = 256    # want invalid: from 0 to 255
    overflow                = "drop" # want invalid: "drop-head"
    dead_letter_routing_key = "k"    # want invalid: only beside dead_letter_exchange
  }

  queue "raw" {
    arguments = { x-message-ttl = "60000" } # want invalid: Write 60000.
  }

  queue "quorum" {
    type         = "quorum"
    auto_delete  = true                 # want invalid: cannot be auto-delete
    max_priority = 5                    # want invalid: set type = "classic"
    overflow     = "reject-publish-dlx" # want invalid: drops its oldest
  }

  queue "stream" {
    type        = "stream"
    message_ttl = 1 # want invalid: does not take message_ttl
  }

  queue "no type fits" {
    delivery_limit = 1
    max_priority   = 1 # want invalid: does not take max_priority
  }
}

vhost "default" {
  default_queue_type = "quorum"

  queue "priority" { max_priority = 1 } # want invalid: type "quorum" does not take
}

global_parameter "cluster_name" { value = "x" } # want invalid: belongs to the cluster

user "empty" { password = "" }          # want invalid: is empty
user "hash" { password_hash = "plain" } # want invalid: not a salted SHA-256 hash
