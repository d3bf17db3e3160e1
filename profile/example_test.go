package profile_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"os/exec"
	"strings"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/profile"
)

// Dial, record, write pprof.
func Example() {
	address, stop := startNode()
	defer stop()
	ctx := context.Background()

	session, err := cdpclient.Dial(ctx, address, nil)
	if err != nil {
		log.Panic(err)
	}
	defer session.Close()
	heap, err := profile.Record(ctx, session, &profile.Options{Duration: time.Second})
	if err != nil {
		log.Panic(err)
	}
	var file bytes.Buffer
	if err := convert.WritePprof(&file, heap); err != nil {
		log.Panic(err)
	}

	fmt.Println(heap.Mode, len(heap.Samples) > 0, file.Len() > 0)
	// Output: alloc true true
}

// startNode stands for a program of yours that runs under node --inspect.
func startNode() (address string, stop func()) {
	node := exec.Command("node", "--inspect=127.0.0.1:0", "-e", `console.error("up"); setInterval(() => new Array(1e5).fill(0), 1)`)
	stderr, _ := node.StderrPipe()
	if err := node.Start(); err != nil {
		log.Panic(err)
	}
	for lines := bufio.NewScanner(stderr); lines.Scan() && lines.Text() != "up"; {
		if url, ok := strings.CutPrefix(lines.Text(), "Debugger listening on "); ok {
			address = url
		}
	}
	return address, func() {
		_ = node.Process.Kill()
		_ = node.Wait()
	}
}
