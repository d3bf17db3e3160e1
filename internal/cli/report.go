package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
)

type reportOptions struct {
	html    string
	top     int
	mapDirs []string
	names   symbol.Options
	graph   graphOptions
	burst   burstOptions
}

func reportCommand(a *app) *cobra.Command {
	o := &reportOptions{}
	cmd := &cobra.Command{
		Use:     "report FILE",
		GroupID: fileGroup,
		Short:   "Read any result again, as text, JSON or one HTML page",
		Long: `Read any result again: a pprof profile, a recording of watch or leaks, or V8's
.heapprofile, .heaptimeline and .heapsnapshot. The kind is told from the content.`,
		Example: `  heapspy report heap.pb.gz --top 40
  heapspy report heap.heapsnapshot --why Session
  heapspy report leaks.jsonl --html leaks.html`,
		Args: files(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.report(cmd.Context(), args[0], o) },
	}
	addHTML(cmd, &o.html)
	cmd.Flags().Var(countFlag(&o.top), "top", fmt.Sprintf("rows in a ranking (default %d)", report.DefaultTop))
	addGraphQuestions(cmd, &o.graph)
	addBurst(cmd, &o.burst)
	addSourceMaps(cmd, &o.mapDirs)
	return cmd
}

func (a *app) report(ctx context.Context, path string, o *reportOptions) error {
	page, err := choosePage(o.html, path)
	if err != nil {
		return err
	}
	if o.names, err = namesFor("", o.mapDirs); err != nil {
		return err
	}
	d, err := documentAt(ctx, path, o)
	if err != nil {
		return err
	}
	return a.showWithPage(d, page)
}

func addHTML(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "html", "", "also write the report to this self-contained HTML `FILE`")
}

// choosePage checks that --html can be written. Without that flag there is no page.
func choosePage(path string, inputs ...string) (*outfile.Dest, error) {
	if path == "" {
		return nil, nil
	}
	for _, input := range inputs {
		if err := spareInput(input, path); err != nil {
			return nil, err
		}
	}
	return outfile.Choose(path, "")
}

func (a *app) showWithPage(d *report.Document, page *outfile.Dest) error {
	if page != nil {
		if d.Command = cmp.Or(d.Command, a.commandLine()); len(d.Versions) == 0 {
			d.Versions = []string{"heapspy " + version()}
		}
		d.Next = slices.DeleteFunc(d.Next, func(step report.Step) bool { return slices.Contains(step.Command, "--html") })
		if err := page.Write(d.WriteHTML); err != nil {
			return err
		}
		a.note("heapspy: saved %s", page.Path)
	}
	return a.show(d)
}

func documentAt(ctx context.Context, path string, o *reportOptions) (*report.Document, error) {
	file, err := load.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := o.checkFit(file); err != nil {
		return nil, err
	}
	if read := fileKinds[file.Kind].report; read != nil {
		d, err := read(ctx, file, o)
		return d, file.Explain(err)
	}
	heap, err := heapIn(ctx, file, o.names)
	if err != nil {
		return nil, err
	}
	return o.burst.document(heap, report.ProfileOptions{Path: path, Pprof: file.Kind == load.Pprof, Top: o.top})
}

// spareInput refuses to write a result over the file that it is made from.
func spareInput(input, output string) error {
	in, inErr := os.Stat(input)
	out, outErr := os.Stat(output)
	if inErr == nil && outErr == nil && os.SameFile(in, out) {
		return fmt.Errorf("cannot write %s: it is the file that is being read; choose another name", output)
	}
	return nil
}
