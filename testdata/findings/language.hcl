variable "region" { default = "eu" }
variable "needed" {} # want invalid: --var needed=VALUE

variable "count" {
  type    = number
  default = "many" # want invalid: a number is required
}

variable "small" {
  default = 9
  validation {
    condition     = var.small < 5 # want invalid: Keep it under five.
    error_message = "Keep it under five."
  }
}

locals {
  a = local.b # want invalid: in a cycle
  b = local.a
  c = uper("x") # want invalid: Did you mean "upper"
}

queue "stray" {} # want invalid: Move it directly into a vhost block

settings {
  prune = ["orders"] # want invalid: starts with its kind, one of vhost, user, global_parameter
}

vhost "shop" {
  description = "one"
  prune       = ["polcy:a"]            # want invalid: did you mean "policy:a"
  ignore      = "a"                    # want invalid: must be a list
  allow       = { data-loss = ["a*"] } # want invalid: exact names

  qeueu "typo" {} # want invalid: Did you mean "queue"

  binding {} # want invalid: Move it into the queue or exchange that receives

  exchange "untyped" {} # want invalid: needs a value for type

  queue "twice" {}
  queue "twice" {} # want duplicate: Remove this block or the one at

  queue "same" { # want duplicate: make each name differ
    for_each = ["a", "b", "c"]
  }

  queue "attributes" {
    mesage_ttl           = 1         # want invalid: Did you mean "message_ttl"
    x-max-length         = 1         # want invalid: Did you mean "max_length"
    durable              = "perhaps" # want invalid: must be a bool
    dead_letter_exchange = var.regin # want undeclared: Did you mean "region"
    expires              = "soon"    # want invalid: such as "500ms"
    max_length_bytes     = "1,5GB"   # want invalid: such as "512MiB"
    overflow             = "drop-head" # want invalid: arguments sets x-overflow too
    arguments = {
      x-overflow = "drop-head"
      a          = 1
      a          = 2 # want syntax: set twice
    }

    binding {} # want invalid: needs a value for source
  }

  queue "hidden" {
    message_ttl = sensitive("1s") # want invalid: a sensitive value cannot be used here
  }
}

vhost "shop" {
  description = "two"                  # want duplicate: Another block gives the vhost
  allow       = { invalid = ["queue"] } # want invalid: errors cannot be allowed
}
