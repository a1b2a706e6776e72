# Retry after a delay, with nothing but dead-lettering.
#
# A worker rejects a job, and the broker sends it to the queue's dead-letter
# exchange. It waits in a queue that nobody reads until its time is up, and is
# dead-lettered again, back to where it began. Its x-death header counts the
# rounds, so a worker can give up.
vhost "dead-letter-retry" {
  exchange "jobs" {
    type = "direct"
  }

  exchange "jobs.retry" {
    type = "fanout"
  }

  queue "jobs" {
    dead_letter_exchange = "jobs.retry"

    binding {
      source       = "jobs"
      routing_keys = ["resize", "upload"]
    }
  }

  queue "jobs.waiting" {
    message_ttl = "2s"
    # A dead letter keeps its routing key, so it finds the same queue again.
    dead_letter_exchange = "jobs"

    binding {
      source = "jobs.retry"
    }
  }

  expect "new and retried jobs reach the workers" {
    exchange    = "jobs"
    routing_key = "resize"
    queues      = ["jobs"]
  }

  expect "rejected jobs wait" {
    exchange    = "jobs.retry"
    routing_key = "resize"
    queues      = ["jobs.waiting"]
  }
}
