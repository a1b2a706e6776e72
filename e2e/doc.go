// Package e2e tests rmqtf as its users run it: as a process, against real
// brokers. CONTRIBUTING.md lists the environment variables that the tests read.
package e2e
