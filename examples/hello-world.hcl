# The smallest topology: one queue.
#
# Every vhost has a default exchange, whose name is "". It delivers a message to
# the queue that the routing key names, so nothing needs to be bound.
vhost "hello-world" {
  queue "hello" {}

  # An expect block is a routing test. validate and plan run it.
  expect "the default exchange finds a queue by its name" {
    exchange    = ""
    routing_key = "hello"
    queues      = ["hello"]
  }
}
