vhost        = "services-staging"
queue_type   = "classic"
retry_delays = ["1s"]
