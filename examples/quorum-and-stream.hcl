# A quorum queue is replicated across a cluster, for work that must not be lost.
# A stream is a log: reading removes nothing, so it can be replayed.
vhost "quorum-and-stream" {
  exchange "payments" {
    type = "topic"
  }

  exchange "payments.failed" {
    type = "fanout"
  }

  queue "payments.settle" {
    type = "quorum"
    # A message that keeps coming back is set aside, not dropped.
    delivery_limit       = 5
    dead_letter_exchange = "payments.failed"

    binding {
      source       = "payments"
      routing_keys = ["payment.authorised"]
    }
  }

  queue "payments.failed" {
    binding {
      source = "payments.failed"
    }
  }

  queue "payments.history" {
    type             = "stream"
    max_age          = "7d"
    max_length_bytes = "512MiB"

    binding {
      source       = "payments"
      routing_keys = ["#"]
    }
  }

  expect "an authorised payment is settled and recorded" {
    exchange    = "payments"
    routing_key = "payment.authorised"
    queues      = ["payments.settle", "payments.history"]
  }

  expect "a declined one is only recorded" {
    exchange    = "payments"
    routing_key = "payment.declined"
    queues      = ["payments.history"]
  }
}
