// Command rmqtf keeps a RabbitMQ broker as HCL files declare it.
package main

import (
	"os"
	"runtime"

	"rmqtf/internal/cli"
)

func main() {
	headroom := make([]byte, cli.Headroom)
	status := cli.Main()
	runtime.KeepAlive(headroom)
	os.Exit(status)
}
