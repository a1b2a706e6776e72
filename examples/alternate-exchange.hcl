# An exchange drops a message that none of its bindings match, unless it has an
# alternate exchange to pass it to.
vhost "alternate-exchange" {
  exchange "orders" {
    type               = "direct"
    alternate_exchange = "unrouted"
  }

  exchange "unrouted" {
    type = "fanout"
    # Clients cannot publish to an internal exchange.
    internal = true
  }

  # for_each makes one queue for each element, and name replaces the label.
  queue "region" {
    for_each = toset(["eu", "us"])
    name     = "orders.${each.key}"

    binding {
      source       = "orders"
      routing_keys = [each.key]
    }
  }

  queue "lost-and-found" {
    binding {
      source = "unrouted"
    }
  }

  expect "a known region goes to its queue" {
    exchange    = "orders"
    routing_key = "eu"
    queues      = ["orders.eu"]
  }

  expect "any other is kept" {
    exchange    = "orders"
    routing_key = "moon"
    queues      = ["lost-and-found"]
  }
}
