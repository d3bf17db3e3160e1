package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heapspy/heapspy/internal/dev/copytest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const mainAccounts, workerAccounts = 20000, 5000

// ledgerArgs keeps the young generation small, for many collections and little to copy.
func ledgerArgs(args ...string) []string {
	return append([]string{"--max-semi-space-size=2", testkit.Data("copy", "ledger.js")}, args...)
}

// startLedger starts it with a closed inspector.
func startLedger(t *testing.T, args ...string) *testkit.Process {
	p := testkit.Start(t, t.TempDir(), "node", append([]string{"--inspect-port=0"}, ledgerArgs(args...)...)...)
	p.Await("ready")
	return p
}

func expectAnswer(t *testing.T, ledger *testkit.Process, word string) {
	t.Helper()
	_, err := fmt.Fprintln(ledger.Stdin, word)
	testkit.Must(t, err)
	ledger.Await("(?m)^alive " + word + "$")
}

func expectCopied(t *testing.T, result testkit.Result, dir string, accounts int) {
	t.Helper()
	result.Expect(0, "is copied", "Account")
	copytest.ExpectWholeLedger(t, filepath.Join(dir, "heap.heapsnapshot"), accounts)
	expectPrivate(t, filepath.Join(dir, "heap.heapsnapshot"))
}

func TestNodeIsCopiedWithNoInspectorWhateverItDoes(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"idle", "turning", "spinning", "blocked"} {
		ledger, dir := startLedger(t, mode), t.TempDir()
		expectCopied(t, testkit.Heapspy(t, dir, "snapshot", "--via", "copy", "--pid", strconv.Itoa(ledger.PID())), dir, mainAccounts)
		if mode == "blocked" {
			_, _ = fmt.Fprintln(ledger.Stdin)
			ledger.Await("unblocked 0")
		}
		if !ledger.Running() || ledger.Stderr() != "" {
			t.Errorf("%s: the target has ended, or its inspector was opened: %s", mode, ledger.Stderr())
		}
		ledger.Kill()
	}
}

func TestNodeWorkerIsCopied(t *testing.T) {
	t.Parallel()
	ledger, dir := testkit.Node(t, ledgerArgs("idle", "0", "worker")...), t.TempDir()
	expectCopied(t, testkit.Heapspy(t, dir, "snapshot", ledger.Address, "--via", "copy", "--only", "worker"), dir, workerAccounts)
}

// Linux tells a parent of its child's ptrace stop as if the child had ended, so this launches the target.
func TestCopiesOfALaunchedNodeAreCompared(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := []string{"snapshot", "--via", "copy", "--count", "2", "--eval", "openAccounts()", "--", "node"}
	testkit.Heapspy(t, dir, append(args, ledgerArgs("idle")...)...).Expect(0, "heap-2.heapsnapshot")
	diff := snapshotJSON[classDiff](t, dir, "diff", "heap.heapsnapshot", "heap-2.heapsnapshot")
	if accounts := diff.of("Account"); diff.Paired || accounts.CountDelta != 1000 {
		t.Errorf("paired: %t, %+v", diff.Paired, accounts)
	}
}

func TestAutoCopiesOnlyWhatV8WouldStall(t *testing.T) {
	t.Parallel()
	for ballast, way := range map[string]string{"0": "V8 takes a snapshot", "24": "is copied"} {
		ledger := startLedger(t, "idle", ballast)
		testkit.Heapspy(t, t.TempDir(), "snapshot", "--pid", strconv.Itoa(ledger.PID())).Expect(0, way)
	}
}

// asNobody runs heapspy as a user with no rights over the target, which is also how a forwarded port looks.
func asNobody(t *testing.T, args ...string) (result testkit.Result, dir string) {
	const nobody = 65534
	dir = t.TempDir()
	testkit.Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	testkit.Must(t, os.Chown(dir, nobody, nobody))
	// The test's binary is in a private folder.
	binary, err := os.ReadFile(testkit.Binary)
	testkit.Must(t, err)
	syscall.ForkLock.RLock() // A child that inherited the open file would make it too busy to run.
	err = os.WriteFile(filepath.Join(dir, "heapspy"), binary, 0o755)
	syscall.ForkLock.RUnlock()
	testkit.Must(t, err)
	cmd := exec.Command(filepath.Join(dir, "heapspy"), args...)
	cmd.Dir = dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return testkit.StartCmd(t, cmd).Wait(), dir
}

func expectNoCopyLeftIn(t *testing.T, node *testkit.Process) {
	t.Helper()
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", node.PID()))
	testkit.Must(t, err)
	for _, link := range links {
		if name, _ := os.Readlink(link); strings.Contains(name, ".heapspy-") || strings.HasSuffix(name, "/mem") {
			t.Errorf("the target still has %s open", name)
		}
	}
}

func TestNodeReadsItselfForAUserWhoMayNotTraceIt(t *testing.T) {
	t.Parallel()
	ledger := testkit.Node(t, ledgerArgs("idle", "0", "worker")...)
	for only, accounts := range map[string]int{"main": mainAccounts, "worker": workerAccounts} {
		result, dir := asNobody(t, "snapshot", ledger.Address, "--via", "copy", "--only", only)
		expectCopied(t, result, dir, accounts)
	}
	expectAnswer(t, ledger.Process, "still")
	expectNoCopyLeftIn(t, ledger.Process)
}

func TestNodeThatADebuggerHasReadsItself(t *testing.T) {
	t.Parallel()
	ledger, dir := testkit.Node(t, ledgerArgs("idle")...), t.TempDir()
	runtime.LockOSThread() // The trace ends with this thread, and the thread with the test.
	testkit.Must(t, unix.PtraceSeize(ledger.PID()))
	expectCopied(t, testkit.Heapspy(t, dir, "snapshot", ledger.Address, "--via", "copy"), dir, mainAccounts)
	expectNoCopyLeftIn(t, ledger.Process)
}

func TestNodeReadsItselfAlthoughMappingsAreListedTwice(t *testing.T) {
	t.Parallel()
	ledger := testkit.Node(t, append([]string{"--require", testkit.Data("copy", "relisted.js")}, ledgerArgs("idle")...)...)
	result, dir := asNobody(t, "snapshot", ledger.Address, "--via", "copy")
	expectCopied(t, result, dir, mainAccounts)
}

func TestCopyDoesNotCutABlockedWriteShort(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fifo := filepath.Join(dir, "fifo")
	testkit.Must(t, unix.Mkfifo(fifo, 0o600))
	writer := testkit.Start(t, dir, "node", "--inspect-port=0", testkit.Data("copy", "writer.js"), fifo)
	pipe, err := os.Open(fifo)
	testkit.Must(t, err)
	defer pipe.Close()
	_, err = pipe.Read(make([]byte, 1))
	testkit.Must(t, err)
	heap := snapshotJSON[heapReport](t, dir, "snapshot", "--via", "copy", "--pid", strconv.Itoa(writer.PID()))
	if heap.count("Letter") != 3000 {
		t.Errorf("%d Letters", heap.count("Letter"))
	}
	_, _ = io.Copy(io.Discard, pipe)
	writer.Wait().Expect(0, "wrote 1048576")
}

func TestKilledHeapspyLeavesNoTargetStopped(t *testing.T) {
	t.Parallel()
	ledger, dir := startLedger(t, "idle", "64"), t.TempDir()
	testkit.Eventually(t, "a kill during the hold", func() bool {
		heapspy := testkit.Start(t, dir, testkit.Binary, "snapshot", "--via", "copy", "--pid", strconv.Itoa(ledger.PID()), "-o", os.DevNull)
		for ; heapspy.Running(); time.Sleep(200 * time.Microsecond) {
			if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", ledger.PID())); strings.Contains(string(stat), ") t ") {
				_ = heapspy.Cmd.Process.Kill()
			}
		}
		return heapspy.Wait().Status != 0
	})
	expectAnswer(t, ledger, "released")
}

// memoryCgroup is a control group below the test's own.
type memoryCgroup struct {
	t                         *testing.T
	dir, limitFile, statField string
}

func newMemoryCgroup(t *testing.T) memoryCgroup {
	membership, err := os.ReadFile("/proc/self/cgroup")
	testkit.Must(t, err)
	group := memoryCgroup{t, "/sys/fs/cgroup", "memory.max", "anon"}
	if own := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(membership); own != nil {
		group = memoryCgroup{t, "/sys/fs/cgroup/memory" + string(own[1]), "memory.limit_in_bytes", "rss"}
	}
	group.dir, err = os.MkdirTemp(group.dir, "heapspy-test-")
	if err != nil {
		t.Fatalf("this test needs root, to make a memory cgroup: %v", err)
	}
	t.Cleanup(func() {
		testkit.Eventually(t, "the cgroup to be empty", func() bool { return os.Remove(group.dir) == nil })
	})
	return group
}

func (g memoryCgroup) start(dir string, command ...string) *testkit.Process {
	return testkit.Start(g.t, dir, "sh", append([]string{"-c", `echo $$ > "$0"/cgroup.procs && exec "$@"`, g.dir}, command...)...)
}

// leave sets the limit that far above what cannot be dropped.
func (g memoryCgroup) leave(mebibytes int) {
	stat, err := os.ReadFile(filepath.Join(g.dir, "memory.stat"))
	testkit.Must(g.t, err)
	used := testkit.Decode[int](g.t, string(regexp.MustCompile(`(?m)^` + g.statField + ` (\d+)`).FindSubmatch(stat)[1]))
	testkit.Must(g.t, os.WriteFile(filepath.Join(g.dir, g.limitFile), []byte(strconv.Itoa(used+mebibytes<<20)), 0))
}

func TestSnapshotInTheTargetsCgroupCausesNoKill(t *testing.T) {
	t.Parallel()
	group, dir := newMemoryCgroup(t), t.TempDir()
	ledger := group.start(dir, append([]string{"node", "--inspect-port=0"}, ledgerArgs("idle", "100")...)...)
	ledger.Await("ready")
	snapshot := func(args ...string) testkit.Result {
		return group.start(dir, append([]string{testkit.Binary, "snapshot", "--pid", strconv.Itoa(ledger.PID())}, args...)...).Wait()
	}

	// The page cache fills the room, and is room all the same.
	group.leave(400)
	group.start(dir, "dd", "if=/dev/zero", "of=cached", "bs=1M", "count=400", "conv=fsync").Wait().Expect(0)
	snapshot("--via", "v8").Expect(1, "V8's snapshot could take", "its cgroup's limit leaves")
	expectCopied(t, snapshot(), dir, mainAccounts)

	group.leave(100)
	snapshot().Expect(1, "heapspy needs", "a limit of its own")
	expectAnswer(t, ledger, "spared")
}

// With no heapspy in its cgroup, a target at its limit still gets a verdict from copies, and is not searched for Wasm.
func TestLeaksSparesATargetAtItsLimit(t *testing.T) {
	t.Parallel()
	group, dir := newMemoryCgroup(t), t.TempDir()
	ledger := group.start(dir, append([]string{"node", "--inspect-port=0"}, ledgerArgs("idle", "24")...)...)
	ledger.Await("ready")
	group.leave(40)
	result := testkit.Heapspy(t, dir, "leaks", "--json", "--pid", strconv.Itoa(ledger.PID()), "--eval", "openAccounts()", "--cycles", "20")
	result.Expect(3, "a search of its heap could take", "accounts")
	if via := testkit.Decode[struct{ Via string }](t, result.Stdout).Via; via != "copy" {
		t.Errorf("the heaps were taken via %q", via)
	}
	expectAnswer(t, ledger, "spared")
}

// In a copy the global object dominates every module, and V8's roots have strings that a snapshot puts elsewhere.
func TestACopyShowsTheProgramsHoldersAndNotTheRuntimes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := testkit.Node(t, testkit.WriteFile(t, dir, "app.js", `
		// Two holders share these, so that neither retains them.
		process.rows = Array.from({ length: 600 }, () => new Array(1000).fill(0));
		require("node:os").rows = [...process.rows];
		const orders = [];
		require("node:process").on("SIGHUP", () => orders);
		globalThis.order = () => { for (let i = 0; i < 1000; i++) orders.push(new Array(100).fill(i)); };
		order(); setInterval(() => {}, 1e6); console.log("ready");`))
	testkit.Heapspy(t, dir, "snapshot", node.Address, "--via", "v8", "-o", "v8.heapsnapshot").Expect(0)
	node.Eval("order()")
	copied := testkit.Heapspy(t, dir, "snapshot", node.Address, "--via", "copy", "-o", "copy.heapsnapshot").Expect(0)
	if headline, _, _ := strings.Cut(copied.Stdout, "\n\n"); !strings.Contains(headline, "orders") {
		t.Errorf("the headline is %q", headline)
	}
	compared := testkit.Heapspy(t, dir, "diff", "v8.heapsnapshot", "copy.heapsnapshot").Expect(0, "orders", "one heap is a copy")
	if holders, _, _ := strings.Cut(compared.Stdout, "Classes"); strings.Contains(holders, "root list") {
		t.Errorf("got %s", holders)
	}
}
