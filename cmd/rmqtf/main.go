// Command rmqtf keeps a RabbitMQ broker as HCL files declare it.
package main

import (
	"os"
	"runtime"

	"rmqtf/internal/cli"
)

func main() {
	// Go has no setting for a least heap size. Memory that is never touched has
	// that effect, and spares a short run its many early collections.
	headroom := make([]byte, 48<<20)
	status := cli.Main()
	runtime.KeepAlive(headroom)
	os.Exit(status)
}
