# Request and reply. Only the server's queue is topology.
#
# A client declares an exclusive queue, names it in the request's reply_to, and
# sets a correlation_id. The server answers through the default exchange, with
# reply_to as the routing key.
vhost "rpc" {
  queue "requests" {
    # A caller that has waited this long has given up.
    message_ttl = "30s"
  }

  expect "requests reach the server" {
    exchange    = ""
    routing_key = "requests"
    queues      = ["requests"]
  }
}
