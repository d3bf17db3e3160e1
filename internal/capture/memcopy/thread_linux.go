package memcopy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// generalRegisters is NT_PRSTATUS, and maxRegisters is its length on arm64, where it is longest.
	generalRegisters, maxRegisters = 1, 34
	// stopPoll is how often a thread that was told to stop is looked at.
	stopPoll = 20 * time.Microsecond
	// noCall is the system call of a thread that is in none.
	noCall = -1
)

// fragileCalls can fail with EINTR or return a short count when their thread is stopped. The kernel restarts
// the others unseen, except for epoll's wait, which libuv repeats.
var fragileCalls = []int{
	unix.SYS_READ, unix.SYS_READV, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDFILE, unix.SYS_SPLICE,
	unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
	unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT,
	unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER,
}

// collectorCalls are those that V8 makes in the middle of a garbage collection, besides futex.
var collectorCalls = []int{unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_BRK, unix.SYS_SCHED_YIELD}

// scheduling matches the lines of a thread's status that change when it runs.
var scheduling = regexp.MustCompile(`(?m)^(State|\w+_ctxt_switches):.*$`)

// position is where a thread is, from /proc/PID/task/TID/syscall. The kernel gives no addresses for one that runs.
type position struct {
	call           int
	stack, program uint64
}

// thread is one thread of the target.
type thread struct {
	pid, id int
	position
	// registers is set once the thread has stopped.
	registers []uint64
	// sleep is set for a thread that is left asleep in a fragile call. It tells later whether the thread woke.
	sleep string
}

func (t *thread) file(name string) string {
	text, _ := os.ReadFile(procFile(t.pid, fmt.Sprintf("task/%d/%s", t.id, name)))
	return string(text)
}

func (t *thread) locate() position {
	// number [arguments] stack program
	fields := strings.Fields(t.file("syscall"))
	if len(fields) < 3 {
		return position{call: noCall}
	}
	call, _ := strconv.Atoi(fields[0])
	return position{call: call, stack: hex(fields[len(fields)-2]), program: hex(fields[len(fields)-1])}
}

func (t *thread) schedule() string {
	return strings.Join(scheduling.FindAllString(t.file("status"), -1), "\n")
}

func (t *thread) hasEnded() bool {
	state := t.schedule()
	return state == "" || strings.Contains(state, "(zombie)") || strings.Contains(state, "(dead)")
}

// woke reports whether a thread that was left asleep has run since.
func (t *thread) woke() bool { return t.sleep != "" && t.schedule() != t.sleep }

// interrupt tells the thread to stop, unless it sleeps in a call that this would break.
func (t *thread) interrupt() error {
	t.position = t.locate()
	if slices.Contains(fragileCalls, t.call) {
		if state := t.schedule(); strings.Contains(state, "(sleeping)") {
			t.sleep = state
			return nil
		}
	}
	if err := unix.PtraceSeize(t.id); err != nil {
		return err
	}
	return unix.PtraceInterrupt(t.id)
}

// awaitStop asks for the registers until the kernel gives them. It does not call wait, which would take a signal
// that the thread had stopped for, and lose it if heapspy were killed.
func (t *thread) awaitStop(ctx context.Context) error {
	registers := make([]uint64, maxRegisters)
	for t.sleep == "" {
		set := unix.Iovec{Base: (*byte)(unsafe.Pointer(&registers[0])), Len: maxRegisters * 8}
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETREGSET, uintptr(t.id), generalRegisters,
			uintptr(unsafe.Pointer(&set)), 0, 0)
		switch {
		case errno == 0:
			t.registers = registers[:set.Len/8]
			t.noteStop()
			return nil
		case !errors.Is(errno, unix.ESRCH) || t.hasEnded():
			return errno
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		nap(stopPoll)
	}
	return nil
}

func (t *thread) noteStop() {
	before := t.position
	t.position = t.locate()
	// On arm64 the kernel forgets the call of a thread that it stops.
	if t.call == noCall && t.stack == before.stack {
		t.call = before.call
	}
}

// nap sleeps on this thread. Go's own timers are too coarse, at a millisecond.
func nap(length time.Duration) {
	span := unix.NsecToTimespec(length.Nanoseconds())
	_ = unix.Nanosleep(&span, nil)
}
