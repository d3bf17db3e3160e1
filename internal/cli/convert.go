package cli

import (
	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
)

func convertCommand(a *app) *cobra.Command {
	var output string
	var o command.FileOptions
	cmd := &cobra.Command{
		Use:     "convert FILE",
		GroupID: fileGroup,
		Short:   "Turn V8's own files into pprof",
		Long: `Turn a .heapprofile, .heaptimeline or .heapsnapshot, or a core file of Node, into pprof.

A snapshot's stacks are its chains of dominators, so its flame graph shows who holds the memory.
With -o NAME.heapsnapshot, a core file becomes a snapshot that DevTools opens.`,
		Example: `  heapspy convert Heap.20260101.heapprofile -o heap.pb.gz
  heapspy convert core -o crash.heapsnapshot`,
		Args: files(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, saved, err := command.Convert(cmd.Context(), args[0], output, o)
			if err != nil {
				return err
			}
			a.note("heapspy: saved %s", saved)
			return a.show(d)
		},
	}
	addOutput(cmd, &output, command.DefaultProfile)
	a.addFileOptions(cmd, &o)
	return cmd
}
