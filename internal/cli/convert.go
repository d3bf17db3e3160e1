package cli

import (
	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/outfile"
)

func convertCommand(a *app) *cobra.Command {
	var output string
	var mapDirs []string
	cmd := &cobra.Command{
		Use:     "convert FILE",
		GroupID: fileGroup,
		Short:   "Turn V8's own files into pprof",
		Long: `Turn a .heapprofile, .heaptimeline or .heapsnapshot into pprof.

A snapshot's stacks are its chains of dominators, so its flame graph shows who holds the memory.`,
		Example: `  heapspy convert Heap.20260101.heapprofile -o heap.pb.gz`,
		Args:    files(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := spareInput(args[0], output); err != nil {
				return err
			}
			dest, err := outfile.Choose(output, defaultProfile)
			if err != nil {
				return err
			}
			names, err := namesFor(dest.Dir(), mapDirs)
			if err != nil {
				return err
			}
			heap, err := heapAt(cmd.Context(), args[0], names)
			if err != nil {
				return err
			}
			if err := saveProfile(heap, dest); err != nil {
				return err
			}
			return a.showSaved(heap, dest)
		},
	}
	addOutput(cmd, &output, defaultProfile)
	addSourceMaps(cmd, &mapDirs)
	return cmd
}
