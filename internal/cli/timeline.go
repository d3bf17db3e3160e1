package cli

import (
	"errors"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/capture/record"
	"github.com/heapspy/heapspy/internal/capture/timeline"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/target"
)

// timelinePatience is how long reading a timeline may hold up a signal: all of it is lost otherwise.
const timelinePatience = 5 * time.Minute

func (a *app) timelineSources(o *recordOptions, run *record.Run) ([]record.Source, error) {
	if o.interval != 0 || o.wasm.on {
		return nil, usageError("--mode timeline counts every JavaScript object, so it takes neither --interval nor --wasm")
	}
	options := timeline.Options{Saved: func(path string, of *target.Isolate) {
		a.note("heapspy: saved %s, V8's own timeline of %s", path, of)
	}}
	if o.raw != "" {
		if filepath.Clean(o.raw) == filepath.Clean(o.output) {
			return nil, usageError("--raw and -o name the same file; give --raw one such as heap.heaptimeline")
		}
		var err error
		if options.Raw, err = outfile.ChoosePrivate(o.raw, ""); err != nil {
			return nil, err
		}
	}
	if o.spec.SignalPatience = timelinePatience; o.spec.URL != "" {
		o.spec.ChromeFlags = append(o.spec.ChromeFlags, timeline.NoCompact)
	}
	a.note("heapspy: a timeline makes the target 10 to 20 times slower, and pauses it for a heap snapshot at the end")
	return []record.Source{timeline.NewSource(run, options)}, nil
}

func addBurst(cmd *cobra.Command, o *command.ReportOptions) {
	cmd.Flags().Var(secondFlag(&o.From), "from", "in a timeline, only what was allocated from this second on and is still alive")
	cmd.Flags().Var(secondFlag(&o.To), "to", "in a timeline, only what was allocated up to and including this second")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if o.From != nil && o.To != nil && *o.From > *o.To {
			return errors.New("--from is after --to")
		}
		return nil
	})
}

// secondFlag takes 3, 3.5s or 1m, and gives the whole second that this lies in.
func secondFlag(value **int) *parsedFlag[*int] {
	return &parsedFlag[*int]{value: value, kind: "S", parse: func(text string) (*int, error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		at, err := time.ParseDuration(text)
		if err != nil || at < 0 {
			return nil, errors.New("give seconds from the start, such as 0, 12 or 1m30s")
		}
		return new(int(at / time.Second)), nil
	}}
}
