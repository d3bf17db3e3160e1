package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/dev/copytest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// benchCopyStress copies a busy target again and again, and kills every tenth heapspy while it holds the target.
func benchCopyStress(b *bench) {
	const copies, killEvery, accounts = 1000, 10, 20000
	ledger := testkit.Start(b, b.TempDir(), "node", "--inspect-port=0", testkit.Data("copy", "ledger.js"), "turning")
	ledger.Await("ready")
	dir := b.TempDir()
	var whole, refused, killed int
	for n := range copies {
		path := filepath.Join(dir, "heap.heapsnapshot")
		heapspy := testkit.Start(b, dir, testkit.Binary, "snapshot", "--via", "copy", "--pid", strconv.Itoa(ledger.PID()), "-o", path)
		if n%killEvery == 0 && awaitHold(ledger, heapspy) {
			heapspy.Cmd.Process.Kill() //nolint:errcheck // It may have ended by itself.
		}
		switch result := heapspy.Wait(); result.Status {
		case 0:
			copytest.ExpectWholeLedger(b, path, accounts)
			whole++
		case 1:
			fmt.Print(result.Stderr)
			refused++
		default:
			result.Expect(128 + 9)
			killed++
		}
		_, err := fmt.Fprintln(ledger.Stdin, n)
		testkit.Must(b, err)
		ledger.Await(fmt.Sprintf(`(?m)^alive %d$`, n))
	}
	b.table("snapshot --via copy of a busy target, which answered after each; a torn heap or a crash would have ended the run",
		[]string{"", "whole", "refused", "killed while holding"},
		[]string{strconv.Itoa(copies) + " copies", strconv.Itoa(whole), strconv.Itoa(refused), strconv.Itoa(killed)})
}

// awaitHold reports false if heapspy ends before the target is seen stopped.
func awaitHold(target, heapspy *testkit.Process) bool {
	for ; heapspy.Running(); time.Sleep(100 * time.Microsecond) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", target.PID()))
		if strings.Contains(string(stat), ") t ") {
			return true
		}
	}
	return false
}
