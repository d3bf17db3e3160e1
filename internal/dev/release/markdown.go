package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// asMarkdown fences the indented lines of each command's help, which Markdown would run together.
func asMarkdown(cmd *cobra.Command) *cobra.Command {
	var text strings.Builder
	fenced := false
	for line := range strings.Lines(cmd.Long + "\n\n") {
		if indented := strings.HasPrefix(line, "  "); indented && !fenced {
			text.WriteString("\n```\n")
		} else if fenced && !indented {
			text.WriteString("```\n")
		}
		fenced = strings.HasPrefix(line, "  ")
		text.WriteString(line)
	}
	cmd.Long = strings.ReplaceAll(strings.TrimSpace(text.String()), "\n\n\n", "\n\n")
	for _, sub := range cmd.Commands() {
		asMarkdown(sub)
	}
	return cmd
}
