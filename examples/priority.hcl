# A priority queue hands out the waiting message with the highest priority first.
vhost "priority" {
  queue "tickets" {
    # Only classic queues take max_priority. Each level costs memory, so keep
    # the number small.
    type         = "classic"
    max_priority = 5
  }

  expect "tickets reach the queue" {
    exchange    = ""
    routing_key = "tickets"
    queues      = ["tickets"]
  }
}
