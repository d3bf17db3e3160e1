// Package screen keeps a few lines up to date on a terminal.
package screen

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawEvery = 500 * time.Millisecond
	// A terminal that does not tell its size has the classic one.
	usualWidth, usualHeight = 80, 24
)

// The control sequences. None changes a mode that would spoil the shell if heapspy were killed,
// but for the scrolling region, which the next clear or reset restores.
const (
	enterFull, leaveFull = "\x1b[?1049h", "\x1b[?1049l"
	home                 = "\x1b[H"
	save, restore        = "\x1b7", "\x1b8"
	clearLine            = "\x1b[2K"
	clearBelow           = "\x1b[J"
	scrollAll            = "\x1b[r"
	// down scrolls at the bottom as a newline does, but keeps the column.
	down = "\x1bD"
)

// Supports reports whether out is a terminal that can be drawn on, and prepares it for that.
func Supports(out *os.File) bool {
	if !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		return false
	}
	return enableEscapes(out)
}

// Show draws the lines again and again, and takes them away at stop. If shared, another program
// writes to the terminal too, so the lines keep to the bottom and its output scrolls above them.
func Show(out *os.File, shared bool, lines func(width, height int) []string) (stop func()) {
	draw := drawFull
	begin, end := enterFull, leaveFull
	if shared {
		draw = new(footer).draw
		begin, end = "", save+scrollAll+restore+clearBelow
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		_, _ = out.WriteString(begin)
		for ticks := time.Tick(redrawEvery); ; {
			width, height, err := term.GetSize(int(out.Fd()))
			if err != nil || width < 2 || height < 2 {
				width, height = usualWidth, usualHeight
			}
			// One write, so that nobody else's output lands in the middle of it.
			_, _ = out.WriteString(draw(width, height, lines))
			select {
			case <-ticks:
			case <-done:
				_, _ = out.WriteString(end)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}

func drawFull(width, height int, lines func(width, height int) []string) string {
	return home + clearLine + strings.Join(lines(width-1, height), "\r\n"+clearLine) + clearBelow
}

// footer is the rows below the scrolling region.
type footer struct{ rows, height int }

func (f *footer) draw(width, height int, lines func(width, height int) []string) string {
	text := append([]string{strings.Repeat("─", width-1)}, lines(width-1, max(height*3/4-1, 0))...)
	var out strings.Builder
	if len(text) > f.rows || height != f.height {
		f.rows = len(text)
		f.height = height
		fmt.Fprintf(&out, "%s%s%s%s%s\x1b[%dA%s\x1b[1;%dr%s", save, scrollAll, restore, clearBelow,
			strings.Repeat(down, f.rows), f.rows, save, height-f.rows, restore)
	}
	fmt.Fprintf(&out, "%s\x1b[%d;1H%s%s%s%s", save, height-f.rows+1, clearLine, strings.Join(text, "\r\n"+clearLine), clearBelow, restore)
	return out.String()
}
