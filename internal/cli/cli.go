// Package cli is the command line. Each command has one file: flags in, one call, print.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

// The exit statuses.
const (
	statusFailed  = 1
	statusUsage   = 2
	statusFinding = 3
)

// The groups of commands in the help.
const (
	liveGroup = "live"
	fileGroup = "file"
)

// commands lists every command.
var commands = []func(*app) *cobra.Command{
	leaksCommand,
	watchCommand,
	recordCommand,
	snapshotCommand,
	targetsCommand,
	serveCommand,
	collectCommand,
	reportCommand,
	viewCommand,
	diffCommand,
	convertCommand,
	mcpCommand,
	versionCommand,
}

// app is one run of heapspy.
type app struct {
	args           []string
	stdout, stderr *os.File
	json, verbose  bool
	// mask says whether keys, URLs and commands are shown whole.
	mask mask.Policy
	// running is set once cobra has accepted the command line, so that any earlier error is one of usage.
	running bool
}

// exitError ends heapspy with a status. With no error of its own it prints nothing.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// errFinding ends a command that has shown a leak, or a budget that was broken.
var errFinding = &exitError{status: statusFinding}

func usageError(format string, args ...any) error {
	return &exitError{statusUsage, fmt.Errorf(format, args...)}
}

// Main runs heapspy and returns its exit status.
func Main(args []string) int {
	if target.Main(args) {
		return 0
	}
	endWithParent()
	a := &app{args: args, stdout: os.Stdout, stderr: os.Stderr}
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	exit, chosen := errors.AsType[*exitError](err)
	if !chosen {
		exit = &exitError{statusFailed, err}
		_, badAddress := errors.AsType[*net.AddrError](err)
		_, badRequest := errors.AsType[command.UsageError](err)
		_, badName := errors.AsType[outfile.NameError](err)
		if badAddress || badRequest || badName || !a.running {
			exit.status = statusUsage
		}
	}
	if exit.err != nil {
		a.note("heapspy: %s", strings.TrimSpace(err.Error()))
		if exit.status == statusUsage {
			a.note("See %s --help.", cmd.CommandPath())
		}
	}
	return exit.status
}

// Root is the tree of commands, from which the reference and the man pages are made.
func Root() *cobra.Command { return (&app{}).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "heapspy",
		Short: "A memory profiler for Node and Chrome",
		Long: `heapspy says which function allocates, which one leaks and what holds the leak,
in a running Node process or Chrome tab. The program needs no change.`,
		Example: `  heapspy leaks --pid 4242 -d 1m      # does it leak, where, and what holds it?
  heapspy record -- node app.js       # who allocates?
  heapspy view heap.pb.gz             # the flame graph`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		PersistentPreRun:  func(*cobra.Command, []string) { a.running = true },
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as one JSON document")
	root.PersistentFlags().BoolVar(&a.verbose, "verbose", false, "log the protocol to standard error")
	root.PersistentFlags().BoolVar(&a.mask.ShowKeys, "show-keys", false, "show keys, URLs and arguments whole; by default, data such as tokens shows only as its shape")
	root.AddGroup(&cobra.Group{ID: liveGroup, Title: "On a running program:"}, &cobra.Group{ID: fileGroup, Title: "On a saved file:"})
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	return root
}

// note writes to standard error. The text may hold a target's, so each line is made printable.
func (a *app) note(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		_, _ = fmt.Fprintln(a.stderr, report.Printable(line))
	}
}

// show prints a result.
func (a *app) show(d *report.Document) error {
	if a.json {
		return d.WriteJSON(a.stdout)
	}
	return d.WriteText(a.stdout)
}

// commandLine is the command that is running, as a shell would take it.
func (a *app) commandLine() string {
	return report.ShellLine(append([]string{"heapspy"}, a.mask.Args(a.args)...))
}

// interruptible returns a context that ends at the next Ctrl-C, SIGTERM or hangup. From the first
// call on, neither those nor a closed pipe end heapspy by themselves, so that it can always save.
func interruptible() (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), append(target.Interrupts(), syscall.SIGPIPE)...)
	return signal.NotifyContext(context.Background(), target.Interrupts()...)
}

// files checks the number of FILE arguments.
func files(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %s; the form is: heapspy %s", units.Plural(len(args), "file"), cmd.Use)
		}
		return nil
	}
}
