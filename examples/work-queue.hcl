# A work queue shares tasks among workers.
#
# The sharing needs no topology. The broker deals messages to the consumers of a
# queue in turn; with a prefetch of 1 it skips a worker that is busy; and it
# delivers again whatever a worker dies without acknowledging.
vhost "work-queue" {
  queue "tasks" {
    # This is the default. A durable queue keeps persistent messages through a
    # restart of the broker.
    durable = true
  }

  expect "tasks reach the workers' queue" {
    exchange    = ""
    routing_key = "tasks"
    queues      = ["tasks"]
  }
}
