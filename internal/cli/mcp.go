package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/server/mcp"
)

func mcpCommand(a *app) *cobra.Command {
	var mapDirs []string
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Let a coding assistant find leaks and explore heaps",
		Long: `Serve the Model Context Protocol on standard input and output. The assistant starts it, and can then
look for a leak, record, take a snapshot, and ask questions of a heap. It can launch commands, as you can.`,
		Example: `  claude mcp add heapspy -- heapspy mcp`,
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.mcp(mapDirs) },
	}
	addSourceMaps(cmd, &mapDirs)
	return cmd
}

func (a *app) mcp(mapDirs []string) error {
	if _, err := command.Names("", mapDirs); err != nil {
		return err
	}
	// A launched command inherits standard input, and would read the assistant's messages.
	messages := os.Stdin
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	os.Stdin = nothing
	ctx, stop := interruptible()
	defer stop()
	return mcp.Run(ctx, messages, a.stdout, mcp.Options{Version: version(), Mask: a.mask, MapDirs: mapDirs})
}
