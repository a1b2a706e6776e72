name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "23 2 * * 1"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  action:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          path: examples
          arguments: --against=git:HEAD
          comment: "false"

  weekly:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { version: 4.2.5, target: soak }
          - { version: 3.13.7, target: soak }
          - { version: 4.2.5, target: test, flags: -race }
          - { version: 3.10.8, target: test }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.target }} TESTFLAGS=${{ matrix.flags }}
        env:
          RABBITMQ_VERSION: ${{ matrix.version }}
