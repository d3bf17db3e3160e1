package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/target"
)

// whatHelp ends the help of each command that takes WHAT.
const whatHelp = `

WHAT is one of:
  9229, host:9229, ws://…   an open inspector (with none given, 9229 or 9222 on loopback)
  --pid N                   a Node process that was started without --inspect
  -- node app.js            launch a command, and follow it from its first line to its exit
  --open URL                launch Chrome on a fresh profile`

// planHelp follows whatHelp for a command that also takes -d and an action.
const planHelp = `

It runs for -d, or until the action (--eval, --exec or --click) has run --cycles times,
or else until Ctrl-C or the target's end. Each of these saves the result.`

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
	flags.BoolVar(&spec.NoDebugger, "no-debugger", false,
		"never use V8's debugger, which slows Wasm; a navigation or a full heap then loses the last samples")
	cmd.GroupID = liveGroup
	cmd.Args = func(cmd *cobra.Command, args []string) error { return a.completeSpec(cmd, args, spec) }
}

func (a *app) completeSpec(cmd *cobra.Command, args []string, spec *target.Spec) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		spec.Command = args[dash:]
		args = args[:dash]
		if len(spec.Command) == 0 {
			return errors.New("no command follows --")
		}
	}
	if len(args) > 1 {
		return fmt.Errorf("%q is more than one address; to launch a command, put -- before it", strings.Join(a.mask.Args(args), " "))
	}
	if len(args) == 1 {
		spec.Address = args[0]
	}
	if isScript(spec.Address) {
		return fmt.Errorf("%[1]s is a script; to launch it, end the command with -- node %[1]s", spec.Address)
	}
	emptyURL := cmd.Flags().Changed("open") && spec.URL == ""
	if emptyURL || slices.Contains(args, "") {
		return errors.New("the target is empty; give an address or a URL")
	}
	spec.Mask = a.mask
	spec.Stdout, spec.Stderr = a.stdout, a.stderr
	if a.json {
		spec.Stdout = a.stderr
	}
	if a.verbose {
		spec.Wire = a.stderr
	}
	return checkSpec(spec)
}

// isScript reports an argument that stands where an address should, and is meant to be run.
func isScript(arg string) bool {
	return slices.Contains([]string{".js", ".cjs", ".mjs", ".ts"}, filepath.Ext(arg)) && !strings.Contains(arg, "://")
}

// checkSpec refuses flags that do not go together.
func checkSpec(spec *target.Spec) error {
	given := usedOf(
		choice{"an address", spec.Address != ""},
		choice{"--pid", spec.PID != 0},
		choice{"--open", spec.URL != ""},
		choice{"-- COMMAND", len(spec.Command) > 0},
	)
	launches := spec.URL != "" || len(spec.Command) > 0
	adjustsChrome := spec.Chrome != "" || spec.Headless || len(spec.ChromeFlags) > 0
	switch {
	case len(given) > 1:
		return fmt.Errorf("give one target, not %s", strings.Join(given, " and "))
	case spec.Tab != "" && (launches || spec.PID != 0):
		return errors.New("--tab picks a tab of a Chrome that is open already, so it needs an address")
	case spec.NoInline && !launches:
		return errors.New("--no-inline works only at launch: use it with -- COMMAND or --open")
	case adjustsChrome && spec.URL == "":
		return errors.New("--chrome, --chrome-flag and --headless go with --open URL")
	}
	return nil
}

// choice is one of several ways to say the same thing.
type choice struct {
	name string
	used bool
}

func usedOf(choices ...choice) (names []string) {
	for _, c := range choices {
		if c.used {
			names = append(names, c.name)
		}
	}
	return names
}

// addPlan adds the flags of how long. Call it after addWhat.
func addPlan(cmd *cobra.Command, plan *target.Plan) {
	flags := cmd.Flags()
	flags.VarP(durationFlag(&plan.Duration), "duration", "d", "stop after this long: 30s, 5m, or a number of seconds")
	flags.StringVar(&plan.Eval, "eval", "", "run this `JS` in the target, await it, and stop")
	flags.StringVar(&plan.Exec, "exec", "", "run this shell `COMMAND`, and stop")
	flags.StringArrayVar(&plan.Clicks, "click", nil,
		"click the element that this `SELECTOR` matches, CSS or text=WORDS (repeatable), and stop")
	flags.Var(countFlag(&plan.Cycles), "cycles", "repeat the action this many times")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		given := usedOf(
			choice{"--eval", flags.Changed("eval")},
			choice{"--exec", flags.Changed("exec")},
			choice{"--click", flags.Changed("click")},
		)
		isBlank := func(text string) bool { return strings.TrimSpace(text) == "" }
		isEmpty := !plan.HasAction() || slices.ContainsFunc(plan.Args(), isBlank)
		switch {
		case len(given) > 1:
			return fmt.Errorf("give one action, not %s", strings.Join(given, " and "))
		case len(given) == 1 && isEmpty:
			return errors.New("the action is empty; give --eval some JavaScript, --exec a command, or --click a selector")
		case plan.Cycles > 0 && !plan.HasAction():
			return errors.New("--cycles repeats an action; give one with --eval, --exec or --click")
		}
		return nil
	})
}
