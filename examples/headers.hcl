# A headers exchange ignores the routing key, and compares a message's headers
# with each binding's arguments. x-match says whether all must agree, or any.
vhost "headers" {
  exchange "documents" {
    type = "headers"
  }

  queue "pdf-reports" {
    binding {
      source    = "documents"
      arguments = { x-match = "all", format = "pdf", kind = "report" }
    }
  }

  queue "print-room" {
    binding {
      source    = "documents"
      arguments = { x-match = "any", format = "pdf", print = true }
    }
  }

  expect "a PDF report satisfies both" {
    exchange = "documents"
    headers  = { format = "pdf", kind = "report" }
    queues   = ["pdf-reports", "print-room"]
  }

  expect "any other PDF satisfies one" {
    exchange = "documents"
    headers  = { format = "pdf", kind = "invoice" }
    queues   = ["print-room"]
  }
}
