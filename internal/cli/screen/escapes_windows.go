package screen

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes reports whether the console now obeys control sequences. Unless asked, it prints them as text.
func enableEscapes(out *os.File) bool {
	console := windows.Handle(out.Fd())
	var mode uint32
	if err := windows.GetConsoleMode(console, &mode); err != nil {
		return false
	}
	return windows.SetConsoleMode(console, mode|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
