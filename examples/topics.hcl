# A topic exchange reads a key as words between dots. In a binding key, * stands
# for exactly one word, and # for any number of them, even none.
vhost "topics" {
  exchange "releases" {
    type = "topic"
  }

  queue "minor-versions" {
    binding {
      source       = "releases"
      routing_keys = ["1.*"]
    }
  }

  queue "all-of-version-1" {
    binding {
      source       = "releases"
      routing_keys = ["1.#"]
    }
  }

  expect "* matches one word" {
    exchange    = "releases"
    routing_key = "1.2"
    queues      = ["minor-versions", "all-of-version-1"]
  }

  expect "only # matches two" {
    exchange    = "releases"
    routing_key = "1.1.1"
    queues      = ["all-of-version-1"]
  }
}
