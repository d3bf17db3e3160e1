package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/target"
)

func addNative(cmd *cobra.Command, on *bool, spec *target.Spec) {
	cmd.Flags().BoolVar(on, "native", false, "also sample malloc, by loading a small addon into each Node process (Linux)")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if *on && spec.URL != "" {
			return errors.New("--native is for Node; for the malloc of a page's WebAssembly, give --wasm")
		}
		return nil
	})
}
