vhost "shop" {
  exchange "orders" { type = "topic" }
  exchange "theirs" { external = true }

  exchange "inside" {
    type     = "fanout"
    internal = true
  }

  queue "billing" {
    binding { source = "inside" }
  }

  expect "wrong" { # want expect-failed: no binding matches
    exchange = "orders"
    queues   = ["billing"]
  }

  expect "internal" { # want expect-failed: publishing is refused
    exchange = "inside"
    queues   = ["billing"]
  }

  expect "no such queue" { # want undeclared: Did you mean "billing"
    exchange = "orders"
    queues   = ["biling"]
  }

  expect "no such exchange" { # want undeclared: Did you mean "orders"
    exchange = "order"
    queues   = []
  }

  expect "unknown type" { # want unchecked: cannot tell
    exchange = "theirs"
    queues   = ["billing"]
  }
}
