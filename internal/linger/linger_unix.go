//go:build unix

package linger

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// keeperArgument starts this binary as the second process.
	keeperArgument = "(closes its sockets)"
	// A target is quiet after a long gap or, if it keeps sending as a timeline does, after a short one.
	longGap, shortGap = 100 * time.Millisecond, 20 * time.Millisecond
	longGapsFor       = 500 * time.Millisecond
	// longestDrain lets a large snapshot run out.
	longestDrain = 2 * time.Minute
)

// keeper is the way to the second process. It stays nil in a program that only imports heapspy's packages.
var keeper func() *net.UnixConn

// Main must be the first call of the binary. It reports whether this was the second process, whose work is then done.
func Main(args []string) (wasKeeper bool) {
	if !slices.Equal(args, []string{keeperArgument}) {
		keeper = sync.OnceValue(startKeeper)
		return false
	}
	if control := unixConn(os.Stdin); control != nil {
		serve(control)
	}
	return true
}

// Keep gives the second process a copy of conn. Call release once nothing here reads it any more.
// If any step fails, the socket simply closes with heapspy.
func Keep(conn net.Conn) (release func()) {
	socket, ok := conn.(syscall.Conn)
	if !ok || keeper == nil || keeper() == nil {
		return func() {}
	}
	// The end of this pipe tells the keeper that the socket is its own.
	ended, held, err := os.Pipe()
	if err != nil {
		return func() {}
	}
	defer ended.Close()
	if raw, err := socket.SyscallConn(); err == nil {
		_ = keeper().SetWriteDeadline(time.Now().Add(longGap))
		_ = raw.Control(func(fd uintptr) {
			_, _, _ = keeper().WriteMsgUnix([]byte{0}, syscall.UnixRights(int(fd), int(ended.Fd())), nil)
		})
	}
	return func() { held.Close() }
}

func startKeeper() *net.UnixConn {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), ""), os.NewFile(uintptr(pair[1]), "")
	defer ours.Close()
	defer theirs.Close()
	cmd := &exec.Cmd{Path: self, Args: []string{"heapspy", keeperArgument}, Dir: "/", Stdin: theirs}
	// A session of its own spares it a signal to heapspy's group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cmd.Start() != nil {
		return nil
	}
	go func() { _ = cmd.Wait() }()
	return unixConn(ours)
}

func unixConn(file *os.File) *net.UnixConn {
	conn, _ := net.FileConn(file)
	control, _ := conn.(*net.UnixConn)
	return control
}

// serve takes sockets until heapspy has ended, and returns when the last is closed.
func serve(control *net.UnixConn) {
	var all sync.WaitGroup
	defer all.Wait()
	const twoDescriptors = 2 * 4
	rights := make([]byte, syscall.CmsgSpace(twoDescriptors))
	for {
		n, length, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
		if n == 0 || err != nil {
			return
		}
		messages, _ := syscall.ParseSocketControlMessage(rights[:length])
		for _, message := range messages {
			if fds, _ := syscall.ParseUnixRights(&message); len(fds) == 2 {
				all.Go(func() {
					awaitRelease(fds[1])
					drain(os.NewFile(uintptr(fds[0]), ""))
				})
			}
		}
	}
}

// awaitRelease waits for the end of a pipe. It does so without blocking, which would take a thread for each socket.
func awaitRelease(fd int) {
	_ = syscall.SetNonblock(fd, true)
	ended := os.NewFile(uintptr(fd), "")
	defer ended.Close()
	_, _ = ended.Read(make([]byte, 1))
}

// drain reads until the target is quiet, and closes the socket.
func drain(socket *os.File) {
	defer socket.Close()
	buffer := make([]byte, 64<<10)
	for began := time.Now(); time.Since(began) < longestDrain; {
		gap := longGap
		if time.Since(began) > longGapsFor {
			gap = shortGap
		}
		if socket.SetReadDeadline(time.Now().Add(gap)) != nil {
			return
		}
		if _, err := socket.Read(buffer); err != nil {
			return
		}
	}
}
