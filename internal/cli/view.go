package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/server"
	"github.com/heapspy/heapspy/internal/server/viewer"
)

type viewOptions struct {
	command.FileOptions
	address   string
	noBrowser bool
}

type viewJSON struct {
	report.Envelope
	URL string `json:"url"`
}

func viewCommand(a *app) *cobra.Command {
	o := &viewOptions{}
	cmd := &cobra.Command{
		Use:     "view FILE",
		GroupID: fileGroup,
		Short:   "Open the flame graph: pprof's web UI, with no Go installed",
		Long: `Serve pprof's web UI for a profile, a .heapprofile, a .heaptimeline or a .heapsnapshot, until
Ctrl-C. From a terminal it opens a browser. Only the call graph needs Graphviz.`,
		Example: `  heapspy view heap.pb.gz`,
		Args:    files(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.view(cmd.Context(), args[0], o) },
	}
	addListen(cmd, &o.address, "127.0.0.1:0")
	cmd.Flags().BoolVar(&o.noBrowser, "no-browser", false, "only print the address")
	a.addFileOptions(cmd, &o.FileOptions)
	return cmd
}

func (a *app) view(ctx context.Context, path string, o *viewOptions) error {
	// pprof reads sources from disk, and looking at a file should leave none behind.
	sources, err := os.MkdirTemp("", "heapspy-view-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(sources) }()
	encoded, warnings, err := command.Pprof(ctx, path, sources, o.FileOptions)
	if err != nil {
		return err
	}
	pages, err := viewer.Handler(encoded, sources+string(filepath.ListSeparator)+filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	ctx, stop := interruptible()
	defer stop()
	listener, err := listen(o.address)
	if err != nil {
		return err
	}
	url := "http://" + listener.Addr().String() + viewer.Home
	result := viewJSON{report.NewEnvelope("view", warnings), url}
	if err := a.show(&report.Document{Headline: "Serving " + url + " until Ctrl-C", Warnings: warnings, JSON: result}); err != nil {
		return err
	}
	if !o.noBrowser && term.IsTerminal(int(a.stdout.Fd())) {
		openInBrowser(url)
	}
	return server.Run(ctx, listener, server.GuardHost(listener.Addr(), pages))
}

// openInBrowser may fail in silence, since the address has been printed.
func openInBrowser(url string) {
	switch {
	case runtime.GOOS == "darwin":
		_ = exec.Command("open", url).Start()
	case runtime.GOOS == "windows":
		_ = exec.Command("rundll32", "url.dll,FileProtocolHandler", url).Start()
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		_ = exec.Command("xdg-open", url).Start()
	}
}
