package nodeproc

import "golang.org/x/sys/unix"

func catchesSignal(pid int) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_sigcatch&(1<<(unix.SIGUSR1-1)) != 0
}

func signalInspector(pid int) error { return unix.Kill(pid, unix.SIGUSR1) }

// waitsInRead cannot tell here.
func waitsInRead(int) bool { return false }
