//go:build !windows

package screen

import "os"

// enableEscapes has nothing to do: a terminal obeys control sequences from the start.
func enableEscapes(*os.File) bool { return true }
