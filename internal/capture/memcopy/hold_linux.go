package memcopy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

// Nothing outside V8 says whether it is collecting garbage, but where its threads are is a good sign. The longer
// a hold waits for a good moment, the less it asks. The reader of the copy refuses a heap that was being moved.
const (
	// Until idleWait, the main thread must be waiting, as in its event loop. After it, it may run JavaScript.
	idleWait = 50 * time.Millisecond
	// After workerWait, workers may be anywhere. One that is seldom in JavaScript must not keep the others waiting.
	workerWait = time.Second
	// After anyWait, any moment will do: the process may be in one long native call.
	anyWait = 3 * time.Second
	// tracerWait outlasts the hold of another heapspy. A thread has one tracer at a time.
	tracerWait = time.Second
	retryEvery = 2 * time.Millisecond
)

var errBadMoment = errors.New("the process may be collecting garbage")

// holding lets one hold run at a time, so that it has every core.
var holding sync.Mutex

// A hold stops the threads of a process that run JavaScript, outside a garbage collection.
type hold struct {
	pid    int
	limits Limits
	// generated is where compiled JavaScript can be.
	generated []memimage.Range
	// stacks are those of the isolates.
	stacks []memimage.Range

	threads []*thread
	// longest is the longest stall so far.
	longest time.Duration
}

// run calls whileHeld once. Its context ends at the limit of the stall.
func (h *hold) run(ctx context.Context, whileHeld func(context.Context) error) error {
	holding.Lock()
	defer holding.Unlock()
	defer ignoreCtrlZ()()
	main := thread{pid: h.pid, id: h.pid}
	for began := time.Now(); ctx.Err() == nil; time.Sleep(retryEvery) {
		waited := time.Since(began)
		if waited < idleWait && main.locate().call == noCall {
			continue
		}
		err := h.try(ctx, waited, whileHeld)
		isTaken := errors.Is(err, ErrCannotStop) && waited < tracerWait
		if !isTaken && !errors.Is(err, errBadMoment) {
			return err
		}
	}
	return context.Cause(ctx)
}

func (h *hold) try(ctx context.Context, waited time.Duration, whileHeld func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, h.limits.Stall, h.limits.errTooSlow())
	defer cancel()
	began := time.Now()
	onThreadThatEnds(func() {
		err = h.stop(ctx, waited)
		if err == nil {
			err = whileHeld(ctx)
		}
	})
	h.longest = max(h.longest, time.Since(began))
	return err
}

// stop looks at the main thread first, so that a bad moment costs the others nothing.
func (h *hold) stop(ctx context.Context, waited time.Duration) error {
	h.threads = nil
	if err := h.stopThreads(ctx, []int{h.pid}); err != nil {
		return err
	}
	if len(h.threads) == 0 {
		return fmt.Errorf("pid %d has ended", h.pid)
	}
	if waited < anyWait && h.mayCollect(h.threads[0]) {
		return errBadMoment
	}
	if err := h.stopThreads(ctx, h.possibleWorkers()); err != nil {
		return err
	}
	anyNative := slices.ContainsFunc(h.threads, h.mayCollect)
	for _, t := range h.threads {
		matters := h.isOnIsolateStack(t.stack) && waited < workerWait
		if t.id == h.pid {
			matters = waited < anyWait
		}
		// A collector waits for its helpers in futex, as Atomics.wait does too.
		waitsForHelpers := t.call == unix.SYS_FUTEX && anyNative
		if matters && (h.mayCollect(t) || waitsForHelpers) {
			return errBadMoment
		}
	}
	return nil
}

func (h *hold) isOnIsolateStack(address uint64) bool { return contains(h.stacks, address) }

func contains(ranges []memimage.Range, address uint64) bool {
	return slices.ContainsFunc(ranges, func(r memimage.Range) bool { return r.Contains(address) })
}

// possibleWorkers spares the threads that sleep on other stacks. A thread that runs must be stopped to see its stack.
func (h *hold) possibleWorkers() (ids []int) {
	tasks, _ := os.ReadDir(procFile(h.pid, "task"))
	for _, task := range tasks {
		id, err := strconv.Atoi(task.Name())
		if err != nil || id == h.pid {
			continue
		}
		if at := (&thread{pid: h.pid, id: id}).locate(); at.stack == 0 || h.isOnIsolateStack(at.stack) {
			ids = append(ids, id)
		}
	}
	return ids
}

// stopThreads leaves out those that have ended.
func (h *hold) stopThreads(ctx context.Context, ids []int) error {
	var stopping []*thread
	for _, id := range ids {
		t := &thread{pid: h.pid, id: id}
		if err := t.interrupt(); err == nil {
			stopping = append(stopping, t)
		} else if !t.hasEnded() {
			return fmt.Errorf("%w: %w", ErrCannotStop, err)
		}
	}
	for _, t := range stopping {
		if err := t.awaitStop(ctx); err == nil {
			h.threads = append(h.threads, t)
		} else if !t.hasEnded() {
			return err
		}
	}
	return nil
}

// mayCollect is false for a thread that waits in the kernel or runs compiled JavaScript.
func (h *hold) mayCollect(t *thread) bool {
	if t.call != noCall {
		return slices.Contains(collectorCalls, t.call)
	}
	return !contains(h.generated, t.program)
}

// onThreadThatEnds runs work on a thread of its own, and returns when that has ended. The kernel then lets go
// all that the thread traced, stopped yet or not, just as it does if heapspy is killed.
func onThreadThatEnds(work func()) {
	id := make(chan int, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			work()
			id <- unix.Gettid()
			return
		}
		// Go never ends the main thread. While this goroutine has it, the next one gets another.
		onThreadThatEnds(work)
		runtime.UnlockOSThread()
		close(id)
	}()
	if ending, ok := <-id; ok {
		for unix.Tgkill(os.Getpid(), ending, 0) == nil {
			nap(stopPoll)
		}
	}
}

// ignoreCtrlZ keeps heapspy from being suspended while the target waits for it. os/signal could not restore the default.
func ignoreCtrlZ() (restore func()) {
	type action struct{ handler, flags, restorer, mask uint64 }
	const ignore, maskSize = 1, 8
	swap := func(next *action) (previous *action) {
		previous = &action{}
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP),
			uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), maskSize, 0, 0)
		return previous
	}
	previous := swap(&action{handler: ignore})
	return func() { swap(previous) }
}
