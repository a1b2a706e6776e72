vhost        = "services-production"
queue_type   = "quorum"
retry_delays = ["10s", "1m", "15m"]
