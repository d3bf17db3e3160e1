// Command heapspy says which function allocates, which one leaks and what holds the leak, in a
// running Node process or Chrome tab.
package main

import (
	"os"

	"github.com/heapspy/heapspy/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
