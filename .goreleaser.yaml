version: 2
project_name: rmqtf

before:
  hooks:
    - go run ./internal/manual bin

builds:
  - main: ./cmd/rmqtf
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags:
      - -s -w -X rmqtf/internal/cli.release={{ .Version }} -X rmqtf/internal/cli.commit={{ .FullCommit }}
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - README.md
      - CHANGELOG.md
      - docs
      - examples
      - { src: bin/man/*, dst: man }
      - { src: bin/completions/*, dst: completions }

nfpms:
  - formats: [deb]
    maintainer: The rmqtf project
    description: Topology as code for RabbitMQ
    section: admin
    suggests: [git]
    contents:
      - { src: bin/man/*, dst: /usr/share/man/man1/ }
      - { src: bin/completions/rmqtf.bash, dst: /usr/share/bash-completion/completions/rmqtf }
      - { src: bin/completions/_rmqtf, dst: /usr/share/zsh/vendor-completions/_rmqtf }
      - { src: bin/completions/rmqtf.fish, dst: /usr/share/fish/vendor_completions.d/rmqtf.fish }
      - { src: "*.md", dst: /usr/share/doc/rmqtf/ }
      - { src: docs, dst: /usr/share/doc/rmqtf/docs, type: tree }
      - { src: examples, dst: /usr/share/doc/rmqtf/examples, type: tree }

checksum:
  name_template: checksums.txt

changelog:
  disable: true
