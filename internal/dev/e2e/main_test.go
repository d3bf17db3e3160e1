package e2e

import (
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/heapspy/heapspy/internal/cli"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// TestMain puts the test binary on PATH as heapspy, so that the race detector covers the product too.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "heapspy" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	bin, err := os.MkdirTemp("", "heapspy-e2e-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(bin) }()
	testkit.Binary = filepath.Join(bin, "heapspy")
	if err := os.Symlink(self, testkit.Binary); err != nil {
		log.Panic(err)
	}
	_ = os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	// go tool pprof keeps a copy of what it fetches.
	_ = os.Setenv("PPROF_TMPDIR", bin)
	// A raced binary would otherwise sleep a second at each exit.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}
