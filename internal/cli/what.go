package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/target"
)

// whatHelp ends the help of each command that takes WHAT.
const whatHelp = `

WHAT is one of:
  9229, host:9229, ws://…   an open inspector (with none given, 9229 or 9222 on loopback)
  --pid N                   a Node process that was started without --inspect
  -- node app.js            launch a command, and follow it from its first line to its exit
  --open URL                launch Chrome on a fresh profile`

// planHelp follows whatHelp for a command that also takes -d, --eval and --exec.
const planHelp = `

It runs for -d, or until the action (--eval or --exec) has run --cycles times, or else
until Ctrl-C or the target's end. Each of these saves the result.`

// addWhat adds the flags of WHAT to a command, which finds spec complete when it runs.
func (a *app) addWhat(cmd *cobra.Command, spec *target.Spec) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&spec.Tab, "tab", "", "pick the tab whose URL or title has this `TEXT`")
	flags.Var(countFlag(&spec.PID), "pid", "attach to this Node process, and close its inspector afterwards")
	flags.StringVar(&spec.URL, "open", "", "launch Chrome on a fresh profile, at this `URL`")
	flags.StringVar(&spec.Chrome, "chrome", "", "with --open, the browser's `PATH` (default CHROME_PATH, else the one on PATH)")
	flags.StringArrayVar(&spec.ChromeFlags, "chrome-flag", nil, "with --open, one more `FLAG` for Chrome (repeatable)")
	flags.BoolVar(&spec.Headless, "headless", false, "with --open, show no window (the default without a display)")
	flags.StringVar(&spec.Only, "only", "", "keep only the isolates whose name or URL has this `TEXT`, or that have this pid")
	flags.BoolVar(&spec.NoInline, "no-inline", false, "launch V8 without inlining, so that small hot functions keep their own bytes")
	flags.BoolVar(&spec.NoDebugger, "no-debugger", false, "never use V8's debugger, which slows Wasm; a navigation or a full heap then loses the last samples")
	cmd.GroupID = liveGroup
	cmd.Args = func(cmd *cobra.Command, args []string) error { return a.completeSpec(cmd, args, spec) }
}

func (a *app) completeSpec(cmd *cobra.Command, args []string, spec *target.Spec) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		if args, spec.Command = args[:dash], args[dash:]; len(spec.Command) == 0 {
			return errors.New("no command follows --")
		}
	}
	if len(args) > 1 {
		return fmt.Errorf("%q is more than one address; to launch a command, put -- before it", strings.Join(args, " "))
	}
	var given []string
	note := func(form string, used bool) {
		if used {
			given = append(given, form)
		}
	}
	note("an address", len(args) == 1)
	note("--pid", spec.PID != 0)
	note("--open", spec.URL != "")
	note("-- COMMAND", len(spec.Command) > 0)
	launches := spec.URL != "" || len(spec.Command) > 0
	switch {
	case len(given) > 1:
		return fmt.Errorf("give one target, not %s", strings.Join(given, " and "))
	case cmd.Flags().Changed("open") && spec.URL == "", len(args) == 1 && args[0] == "":
		return errors.New("the target is empty; give an address or a URL")
	case spec.Tab != "" && (launches || spec.PID != 0):
		return errors.New("--tab picks a tab of a Chrome that is open already, so it needs an address")
	case spec.NoInline && !launches:
		return errors.New("--no-inline works only at launch: use it with -- COMMAND or --open")
	case spec.URL == "" && (spec.Chrome != "" || spec.Headless || len(spec.ChromeFlags) > 0):
		return errors.New("--chrome, --chrome-flag and --headless go with --open URL")
	case len(args) == 1:
		spec.Address = args[0]
	}
	spec.Stdout, spec.Stderr = a.stdout, a.stderr
	if a.json {
		spec.Stdout = a.stderr
	}
	if a.verbose {
		spec.Wire = a.stderr
	}
	return nil
}

// addPlan adds the flags of how long. Call it after addWhat.
func addPlan(cmd *cobra.Command, plan *target.Plan) {
	flags := cmd.Flags()
	flags.VarP(durationFlag(&plan.Duration), "duration", "d", "stop after this long: 30s, 5m, or a number of seconds")
	flags.StringVar(&plan.Eval, "eval", "", "run this `JS` in the target, await it, and stop")
	flags.StringVar(&plan.Exec, "exec", "", "run this shell `COMMAND`, and stop")
	flags.Var(countFlag(&plan.Cycles), "cycles", "repeat the action this many times")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		switch {
		case plan.Eval != "" && plan.Exec != "":
			return errors.New("give one action, not --eval and --exec")
		case (flags.Changed("eval") || flags.Changed("exec")) && strings.TrimSpace(plan.Eval+plan.Exec) == "":
			return errors.New("the action is empty; give --eval some JavaScript, or --exec a command")
		case plan.Cycles > 0 && !plan.HasAction():
			return errors.New("--cycles repeats an action; give one with --eval or --exec")
		}
		return nil
	})
}

// attach is kept for the commands whose steps are still here.
var attach = command.Attach
