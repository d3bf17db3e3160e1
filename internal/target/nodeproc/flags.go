package nodeproc

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const defaultPort = 9229

var (
	inspectFlag    = regexp.MustCompile(`(^|\s)--inspect(-brk|-wait)?(=|\s|$)`)
	waitingFlag    = regexp.MustCompile(`(^|\s)--inspect-(brk|wait)\b`)
	portFlag       = regexp.MustCompile(`--(?:inspect(?:-brk|-wait|-port)?|debug-port)[= ](?:\S*:)?(\d+)\b`)
	publishFlag    = regexp.MustCompile(`--"?inspect-publish-uid"?[= ](\S+)`)
	permissionFlag = regexp.MustCompile(`(^|\s)--(experimental-)?permission(\s|$)`)
	// Where a title replaces the command line, it is all that is left.
	watchdogCommand = regexp.MustCompile(`^vitest-watchdog\s*$|vitest.dist.workers.watchdog\.js"?$`)
)

// ErrPermissionModel is the reason why a process that runs with --permission is out of reach.
var ErrPermissionModel = errors.New("Node's permission model forbids the inspector; " + //nolint:staticcheck // Node is a name.
	"add --allow-inspector (Node 24.12 and later), or run it without --permission")

// Flags are a process's NODE_OPTIONS, followed by its command line.
type Flags string

// FlagsOf returns the flags of a running process. They lack NODE_OPTIONS where the system does not
// tell a process's environment, and the command line once the program has set process.title.
func FlagsOf(pid int) Flags {
	p := byPID(pid)
	flags, _ := p.Cmdline()
	environment, _ := p.Environ()
	for _, variable := range environment {
		if options, ok := strings.CutPrefix(variable, "NODE_OPTIONS="); ok {
			flags = options + " " + flags
		}
	}
	return Flags(flags)
}

// Inspects reports whether Node opens its inspector as it starts.
func (f Flags) Inspects() bool { return inspectFlag.MatchString(string(f)) }

// IsVitestWatchdog reports the process that ends Vitest's workers if Vitest is killed. It runs none of the program.
func (f Flags) IsVitestWatchdog() bool { return watchdogCommand.MatchString(string(f)) }

// WaitsForDebugger reports whether Node runs nothing until a debugger has come.
func (f Flags) WaitsForDebugger() bool { return waitingFlag.MatchString(string(f)) }

// UsesPermissions reports whether Node's permission model is on.
func (f Flags) UsesPermissions() bool { return permissionFlag.MatchString(string(f)) }

// ForbidsInspector reports whether the permission model keeps the inspector closed.
func (f Flags) ForbidsInspector() bool {
	return f.UsesPermissions() && !strings.Contains(string(f), "--allow-inspector")
}

// Port is where the inspector opens, unless the program sets process.debugPort. 0 is any free one.
func (f Flags) Port() int {
	port, err := strconv.Atoi(f.last(portFlag))
	if err != nil {
		return defaultPort
	}
	return port
}

// checkOpenable says why a signal would not open an inspector that heapspy can use, and close again.
func (f Flags) checkOpenable() error {
	published := f.last(publishFlag)
	switch {
	case f.ForbidsInspector():
		return ErrPermissionModel
	case strings.Contains(string(f), "--disable-sigusr1"):
		return errors.New("it runs with --disable-sigusr1, so its inspector cannot be opened; restart it with --inspect")
	case published != "" && !strings.Contains(published, "http"):
		return errors.New("it runs with --inspect-publish-uid=stderr, so only its log tells its inspector's address; give that ws:// URL")
	}
	return nil
}

// last returns the value of a flag, of which Node heeds the last.
func (f Flags) last(flag *regexp.Regexp) string {
	matches := flag.FindAllStringSubmatch(string(f), -1)
	if len(matches) == 0 {
		return ""
	}
	return matches[len(matches)-1][1]
}
