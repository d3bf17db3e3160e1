package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/server"
	"github.com/heapspy/heapspy/internal/server/explorer"
)

// collectOften is for questions about a heap: Go would let their garbage grow as large as the heap itself.
// Its columns hold no pointers, so collecting is quick.
func collectOften() {
	const percent = 3
	debug.SetGCPercent(percent)
}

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
		Short:   "Explore a heap, a leak or a profile in the browser",
		Long: `Serve a file to the browser until Ctrl-C. From a terminal it opens one.

A heap, or a recording of leaks, opens in the explorer: holders, classes, objects and retainers.
A profile opens as a flame graph, in pprof's web UI. That needs no Go, and only its call graph needs Graphviz.`,
		Example: `  heapspy view heap.heapsnapshot
  heapspy view leaks.jsonl
  heapspy view heap.pb.gz`,
		Args: files(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.view(cmd.Context(), args[0], o) },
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
	view, err := command.OpenView(ctx, path, sources, o.FileOptions)
	if err != nil {
		return err
	}
	if view.Heap != nil {
		collectOften()
	}
	ctx, stop := interruptible()
	defer stop()
	listener, err := listen(o.address)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	site, err := explorer.New(view, explorer.Options{
		File: path, Sources: sources, Address: listener.Addr(), Masked: !o.Mask.ShowKeys,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	url := "http://" + listener.Addr().String() + site.Home
	result := viewJSON{report.NewEnvelope("view", site.Warnings), url}
	if err := a.show(&report.Document{Headline: "Serving " + url + " until Ctrl-C", Warnings: site.Warnings, JSON: result}); err != nil {
		return err
	}
	if !o.noBrowser && term.IsTerminal(int(a.stdout.Fd())) {
		openInBrowser(url)
	}
	return server.Run(ctx, listener, site)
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
