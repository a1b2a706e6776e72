# A direct exchange delivers to the queues whose binding key equals the message's
# routing key. A queue can have several keys, and a key several queues.
vhost "routing" {
  exchange "logs" {
    type = "direct"
  }

  queue "console" {
    binding {
      source       = "logs"
      routing_keys = ["info", "warning", "error"]
    }
  }

  queue "pager" {
    binding {
      source       = "logs"
      routing_keys = ["error"]
    }
  }

  expect "errors are shown and wake someone" {
    exchange    = "logs"
    routing_key = "error"
    queues      = ["console", "pager"]
  }

  expect "nobody gets debug lines" {
    exchange    = "logs"
    routing_key = "debug"
    queues      = []
  }
}
