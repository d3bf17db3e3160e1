package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/heapspy/heapspy/internal/cli"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const referenceHead = `# Command reference

Generated from ` + "`heapspy COMMAND --help` by `make generate`" + `. The JSON fields are in [formats](formats.md).

| Exit status | Meaning |
| --- | --- |
| 0 | Done. Ctrl-C saves, and also gives 0, except as in the last row |
| 1 | Failed, and nothing was written |
| 2 | Wrong usage |
| 3 | A finding: a leak from ` + "`leaks`, or over budget from `diff`" + ` |
| the command's own | ` + "`record -- COMMAND`" + `, unless heapspy ended the command itself; 128 plus the signal that ended it |

## Flags of every command
`

func writeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	if flags.HasFlags() {
		page.WriteString("\n| Flag | Meaning |\n| --- | --- |\n")
	}
	flags.VisitAll(func(f *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(f)
		form := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			form = "-" + f.Shorthand + ", " + form
		}
		if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "[]" && f.DefValue != "0" {
			usage += " (default " + f.DefValue + ")"
		}
		cell := strings.NewReplacer("|", `\|`).Replace
		fmt.Fprintf(page, "| `%s` | %s |\n", cell(form), cell(usage))
	})
}

func TestReferenceIsCurrent(t *testing.T) {
	root, page := asMarkdown(cli.Root()), &strings.Builder{}
	page.WriteString(referenceHead)
	writeFlags(page, root.PersistentFlags())
	for _, cmd := range root.Commands() {
		fmt.Fprintf(page, "\n## %s\n\n`heapspy %s`\n\n%s\n", cmd.Name(), cmd.Use, cmp.Or(cmd.Long, cmd.Short+"."))
		writeFlags(page, cmd.Flags())
		if cmd.Example != "" {
			fmt.Fprintf(page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		}
	}
	if testkit.Generating() {
		testkit.WriteFile(t, testkit.Path("docs"), "reference.md", page.String())
	}
	if saved, _ := os.ReadFile(testkit.Path("docs", "reference.md")); string(saved) != page.String() {
		t.Error("docs/reference.md differs from the commands' help; run make generate")
	}
}
