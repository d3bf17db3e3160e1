package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/command"
)

// statusInconclusive is that of a run that could not tell.
const statusInconclusive = 4

func leaksCommand(a *app) *cobra.Command {
	o := &command.LeaksOptions{}
	cmd := &cobra.Command{
		Use:   "leaks WHAT",
		Short: "Does it leak, in which function, and what holds it?",
		Long: `Say whether the target leaks, in which function, and what holds the leak. Exit 3 on a leak,
4 if it cannot tell, and 0 if it looked everywhere and nothing grew.

With --eval or --exec it repeats that action --cycles times. By default that is 30, or 18 if the verdict
is clear by then, and once if it takes over 10 s, as a load test does. Without an action it observes the
program under its own load, for -d or until Ctrl-C or its end, which may be days away.

It takes a few heaps: V8's snapshot where the target can afford that, and else a copy of its memory.
Where neither is safe, and with --no-snapshot, it does without them and says what is missing.

In place of WHAT, two or more saved snapshots, the oldest first, get a verdict with no target.` + whatHelp,
		Example: `  heapspy leaks --pid 4242 -d 2m
  heapspy leaks --exec 'curl -s localhost:3000/cart' --cycles 30 -- node server.js
  heapspy leaks --open http://localhost:3000 --eval 'openAndCloseEditor()'
  heapspy leaks monday.heapsnapshot tuesday.heapsnapshot wednesday.heapsnapshot`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if namesFiles(cmd, args) {
				return a.showVerdict(command.LeaksInFiles(cmd.Context(), args, command.FileOptions{MapDirs: o.MapDirs, Mask: a.mask}))
			}
			return a.leaks(*o)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&o.Via, "via", "how to get the heap: copy the process's memory, ask v8, or auto for what the target can afford")
	flags.BoolVar(&o.NoSnapshot, "no-snapshot", false, "take no heap snapshots: no long pauses, but no retainer chains either")
	flags.BoolVar(&o.ForceSnapshot, "force-snapshot", false, "take snapshots even where they could kill the target")
	cmd.MarkFlagsMutuallyExclusive("no-snapshot", "force-snapshot")
	cmd.MarkFlagsMutuallyExclusive("no-snapshot", "via")
	flags.Var(intervalFlag(&o.Interval), "interval", "mean bytes between samples after the warm-up (default: as fine as the target's pace allows)")
	addOutput(cmd, &o.Output, "leaks.jsonl")
	flags.StringVar(&o.SaveHeap, "save-heap", "", "keep the last heap in this `FILE`, to look at the leaked objects")
	cmd.MarkFlagsMutuallyExclusive("no-snapshot", "save-heap")
	addSourceMaps(cmd, &o.MapDirs)
	a.addWhat(cmd, &o.Spec)
	addPlan(cmd, &o.Plan)
	addNative(cmd, &o.Native, &o.Spec)
	addWasm(cmd, &o.Wasm, &o.Spec, wasmSamples|wasmSeries)
	checkTarget := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if namesFiles(cmd, args) {
			return checkFileFlags(cmd)
		}
		return cmp.Or(checkTarget(cmd, args), cmd.ValidateFlagGroups())
	}
	return cmd
}

// namesFiles tells saved heaps from the one address of a target.
func namesFiles(cmd *cobra.Command, args []string) bool {
	if cmd.ArgsLenAtDash() >= 0 || len(args) == 0 || isScript(args[0]) {
		return false
	}
	_, err := os.Stat(args[0])
	return err == nil || strings.HasSuffix(args[0], ".heapsnapshot")
}

// checkFileFlags refuses the flags that need a running program.
func checkFileFlags(cmd *cobra.Command) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "source-maps" {
			err = fmt.Errorf("--%s is for a running program, and does not go with saved snapshots", flag.Name)
		}
	})
	return err
}

func (a *app) leaks(o command.LeaksOptions) error {
	ctx, stop := interruptible()
	defer stop()
	return a.showVerdict(command.Leaks(ctx, o, a.caller(o.Spec)))
}

// showVerdict gives the exit status of a verdict. A finding outranks an action that failed.
func (a *app) showVerdict(result *command.LeaksResult, failure error) error {
	if result == nil {
		return failure
	}
	if err := a.show(result.Document); err != nil {
		return err
	}
	switch verdict := result.Findings.Verdict; {
	case verdict == leak.Leak, verdict == leak.Fragmentation:
		return &exitError{statusFinding, failure}
	case verdict == leak.Inconclusive && failure == nil:
		return &exitError{status: statusInconclusive}
	}
	return failure
}
