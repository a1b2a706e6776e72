version: "2"
linters:
  default: standard
  enable:
    - containedctx
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      # These flag any file, address or program that is not a constant. Using
      # those that its user names is what a command-line tool is for.
      excludes: [G204, G304, G702, G703, G704]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [rmqtf]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
