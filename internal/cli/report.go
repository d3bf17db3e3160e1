package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
)

type reportOptions struct {
	command.ReportOptions
	html string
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
  heapspy report heap.heapsnapshot --object @4242
  heapspy report leaks.jsonl --html leaks.html`,
		Args: files(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.report(cmd.Context(), args[0], o) },
	}
	addHTML(cmd, &o.html)
	cmd.Flags().Var(countFlag(&o.Top), "top", fmt.Sprintf("rows in a ranking (default %d)", report.DefaultTop))
	cmd.Flags().BoolVar(&o.Rejudge, "rejudge", false, "judge the evidence in a recording of leaks again, by this release's rules")
	addHeapQuestions(cmd, &o.ReportOptions)
	addBurst(cmd, &o.ReportOptions)
	a.addFileOptions(cmd, &o.FileOptions)
	return cmd
}

// addFileOptions adds the flags of every command that reads saved files.
func (a *app) addFileOptions(cmd *cobra.Command, o *command.FileOptions) {
	addSourceMaps(cmd, &o.MapDirs)
	cmd.Flags().StringVar(&o.Exe, "exe", "", "for a core file, the `PATH` of the node that made it, if that has moved")
	cmd.PreRun = func(*cobra.Command, []string) { o.Mask = a.mask }
}

func addHeapQuestions(cmd *cobra.Command, o *command.ReportOptions) {
	cmd.Flags().StringVar(&o.Why, "why", "", "in a snapshot, what holds the objects of this `CLASS`, or the one with this @id")
	cmd.Flags().BoolVar(&o.Strings, "strings", false, "in a snapshot, list the duplicated strings")
	cmd.Flags().StringVar(&o.Object, "object", "", "in a snapshot, the object with this `@ID`: what it holds, and all that holds it")
	cmd.Flags().StringVar(&o.Find, "find", "", "in a snapshot, the objects that have this `TEXT` in their class, a property's name or a string")
	cmd.MarkFlagsMutuallyExclusive("why", "object", "find")
	cmd.MarkFlagsMutuallyExclusive("strings", "object", "find")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		given := cmd.Flags().Changed
		_, badID := query.ParseID(o.Object)
		switch {
		case given("why") && o.Why == "":
			return errors.New("--why is empty; give a class such as Session, or an id such as @4242")
		case given("find") && o.Find == "":
			return errors.New("--find is empty; give a class, a property's name or a part of a string")
		case given("object") && badID != nil:
			return fmt.Errorf("--object: %w; --find gives the ids of a class", badID)
		}
		return cmd.ValidateFlagGroups()
	})
}

func (a *app) report(ctx context.Context, path string, o *reportOptions) error {
	page, err := choosePage(o.html, path)
	if err != nil {
		return err
	}
	if o.Why+o.Object+o.Find != "" {
		collectOften()
	}
	d, err := command.Report(ctx, path, o.ReportOptions)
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
		if err := command.SpareInput(input, path); err != nil {
			return nil, err
		}
	}
	return outfile.Choose(path, "report.html")
}

func (a *app) showWithPage(d *report.Document, page *outfile.Dest) error {
	if page != nil {
		d.Command = cmp.Or(d.Command, a.commandLine())
		if len(d.Versions) == 0 {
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
