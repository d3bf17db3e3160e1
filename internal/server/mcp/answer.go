package mcp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/report"
)

// longestBody is about 2,000 tokens. Reports put what matters first.
const longestBody = 8000

// answer is a report as text. Its warnings and next steps are never cut.
func answer(d *report.Document) string {
	text := textOf(&report.Document{Headline: d.Headline, Blocks: d.Blocks})
	if len(text) > longestBody {
		text = text[:strings.LastIndexByte(text[:longestBody], '\n')+1] + "… the rest is left out.\n"
	}
	for _, warning := range d.Warnings {
		text += "\nwarning: " + report.Printable(warning) + "\n"
	}
	var next []string
	for _, step := range d.Next {
		if tool, arguments := toolFor(step.Command); tool != "" {
			encoded, _ := json.Marshal(arguments)
			next = append(next, report.Printable(fmt.Sprintf("  %s %s  # %s", tool, encoded, step.Purpose)))
		}
	}
	if len(next) > 0 {
		text += "\nAsk next:\n" + strings.Join(next, "\n") + "\n"
	}
	return text
}

func textOf(d *report.Document) string {
	var text strings.Builder
	_ = d.WriteText(&text) // a Builder cannot fail
	return text.String()
}

func printable(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = report.Printable(line)
	}
	return strings.Join(lines, "\n")
}

// toolFor finds the call that does what a command line does. There is none for a command that is meant for a person.
func toolFor(command []string) (tool string, arguments map[string]any) {
	if len(command) < 3 || command[0] != "heapspy" {
		return "", nil
	}
	verb, file := command[1], command[2]
	flags := command[3:]
	switch {
	case verb == "diff":
		return "compare_files", map[string]any{"files": command[2:]}
	case verb != "report":
		return "", nil
	case len(flags) == 0:
		return "open_file", map[string]any{"file": file}
	case slices.Equal(flags, []string{"--strings"}):
		return "open_file", map[string]any{"file": file, "duplicate_strings": true}
	case len(flags) == 2 && flags[0] == "--object":
		return "inspect_object", map[string]any{"file": file, "id": flags[1]}
	case len(flags) == 2 && flags[0] == "--why":
		return "why_alive", map[string]any{"file": file, "class": flags[1]}
	}
	return "", nil
}
