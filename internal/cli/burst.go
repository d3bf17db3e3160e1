package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
)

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
