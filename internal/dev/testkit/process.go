package testkit

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Process is a program that a test has started.
type Process struct {
	Cmd   *exec.Cmd
	Stdin io.WriteCloser

	t T
	// Output goes to files, so that waiting for the process never waits for its children.
	stdout, stderr string
	exited         chan struct{}
}

// Result is what a program left.
type Result struct {
	Stdout, Stderr string
	// Status is the exit status, or 128 plus the signal that ended it.
	Status int
	// CPU counts the children that it waited for.
	CPU time.Duration

	t    T
	line string
}

// Start starts a program in dir.
func Start(t T, dir, name string, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	return StartCmd(t, cmd)
}

// StartCmd starts a command that the caller has set up, all but its standard streams.
func StartCmd(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	logs := t.TempDir()
	p := &Process{Cmd: cmd, t: t, stdout: filepath.Join(logs, "stdout"), stderr: filepath.Join(logs, "stderr"), exited: make(chan struct{})}
	for path, stream := range map[string]*io.Writer{p.stdout: &cmd.Stdout, p.stderr: &cmd.Stderr} {
		file, err := os.Create(path)
		Must(t, err)
		defer func() { _ = file.Close() }()
		*stream = file
	}
	var err error
	p.Stdin, err = cmd.StdinPipe()
	Must(t, err)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; make deps installs what the tests need", err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.Cmd.Process.Pid }

// Signal sends a signal to the process alone.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	Must(p.t, p.Cmd.Process.Signal(s))
}

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill ends the process and all below it.
func (p *Process) Kill() {
	if !p.Running() {
		return
	}
	family := []*process.Process{{Pid: int32(p.PID())}}
	for i := 0; i < len(family); i++ {
		children, _ := family[i].Children()
		family = append(family, children...)
	}
	for _, member := range family {
		_ = member.Kill()
	}
	<-p.exited
}

// KillAlone ends the process as kill -9 does, and leaves its children.
func (p *Process) KillAlone() {
	p.t.Helper()
	p.Signal(os.Kill)
	<-p.exited
}

// Stdout is what the process has written there so far.
func (p *Process) Stdout() string { return contentOf(p.stdout) }

// Stderr is what the process has written there so far.
func (p *Process) Stderr() string { return contentOf(p.stderr) }

func contentOf(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// Await waits until either stream matches a pattern, and returns the match's last group.
func (p *Process) Await(pattern string) string {
	p.t.Helper()
	matcher := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		running := p.Running()
		output := p.Stdout() + "\n" + p.Stderr()
		if match := matcher.FindStringSubmatch(output); match != nil {
			return match[len(match)-1]
		}
		if !running || time.Now().After(deadline) {
			p.t.Fatalf("%s never printed %q:\n%.4000s", p.Cmd, pattern, output)
		}
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitFor(Patience)
}

// WaitFor is Wait for a program that is meant to run long.
func (p *Process) WaitFor(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.t.Fatalf("%s hangs:\n%.4000s\n%.4000s", p.Cmd, p.Stdout(), p.Stderr())
	}
	state := p.Cmd.ProcessState
	result := Result{p.Stdout(), p.Stderr(), state.ExitCode(), state.UserTime() + state.SystemTime(), p.t, p.Cmd.String()}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		result.Status = 128 + int(status.Signal())
	}
	if strings.Contains(result.Stderr, "WARNING: DATA RACE") || strings.Contains(result.Stderr, "\ngoroutine ") {
		p.t.Fatalf("%s crashed or raced:\n%s", p.Cmd, result.Stderr)
	}
	return result
}

// Expect fails the test unless the program ended with this status, and each text is in its output.
func (r Result) Expect(status int, texts ...string) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("want status %d from %s", status, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) && !strings.Contains(Unwrapped(r.Stdout), text) {
			r.t.Fatalf("want %q from %s", text, r)
		}
	}
	return r
}

// Unwrapped puts one space for each line break and the indent after it, so that a test can look for a sentence of a report.
func Unwrapped(report string) string { return lineBreak.ReplaceAllString(report, " ") }

var lineBreak = regexp.MustCompile(`\n *`)

func (r Result) String() string {
	return fmt.Sprintf("%s\nstatus %d\nstdout: %.4000s\nstderr: %.4000s", r.line, r.Status, r.Stdout, r.Stderr)
}
