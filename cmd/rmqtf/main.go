// Command rmqtf keeps a RabbitMQ broker as HCL files declare it.
package main

import (
	"os"

	"rmqtf/internal/cli"
)

func main() { os.Exit(cli.Main()) }
