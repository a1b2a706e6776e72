# A fanout exchange gives every bound queue a copy of each message.
#
# A subscriber that only wants what is sent while it runs binds a queue of its
# own: exclusive, and named by the server. Such queues come and go, and rmqtf
# never reports or prunes them.
vhost "publish-subscribe" {
  exchange "logs" {
    type = "fanout"
  }

  # This one is declared, so it collects messages even while its reader is away.
  queue "archive" {
    binding {
      source = "logs"
    }
  }

  expect "the key makes no difference" {
    exchange    = "logs"
    routing_key = "anything"
    queues      = ["archive"]
  }
}
