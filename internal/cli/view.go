package cli

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/server"
	"github.com/heapspy/heapspy/internal/server/viewer"
	"github.com/heapspy/heapspy/internal/symbol"
)

type viewOptions struct {
	address   string
	mapDirs   []string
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
	addSourceMaps(cmd, &o.mapDirs)
	return cmd
}

func (a *app) view(ctx context.Context, path string, o *viewOptions) error {
	// pprof reads sources from disk, and looking at a file should leave none behind.
	sources, err := os.MkdirTemp("", "heapspy-view-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(sources) }()
	names, err := namesFor(sources, o.mapDirs)
	if err != nil {
		return err
	}
	file, err := load.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	encoded, warnings, err := pprofOf(ctx, file, names, sources)
	if err != nil {
		return err
	}
	pages, err := viewer.Handler(encoded, sources+string(filepath.ListSeparator)+filepath.Dir(path))
	if err != nil {
		return file.Explain(err)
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

// pprofOf passes a pprof file on as it is: the UI also shows a difference, or another tool's profile.
func pprofOf(ctx context.Context, file *load.File, names symbol.Options, sources string) (encoded []byte, warnings []string, err error) {
	if file.Kind == load.Pprof {
		encoded, err = io.ReadAll(file)
		if heap, foreign := convert.ReadPprof(bytes.NewReader(encoded)); foreign == nil {
			warnings = heap.Warnings
		}
		return encoded, warnings, file.Explain(err)
	}
	heap, err := heapIn(ctx, file, names)
	if err != nil {
		return nil, nil, err
	}
	heap.Warnings = append(heap.Warnings, symbol.WriteSources(sources, heap.Sources)...)
	var written bytes.Buffer
	err = convert.WritePprof(&written, heap)
	return written.Bytes(), heap.Warnings, err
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
