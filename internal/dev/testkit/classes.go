package testkit

import (
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"
)

// ClassTable is the JSON of kind "snapshot", as heapspy and devtools-oracle.mjs print it.
type ClassTable struct {
	Nodes, Bytes int64
	Classes      []ClassRow
}

// ClassRow is one class.
type ClassRow struct {
	Name                               string
	Count, Shallow, Retained, Distance int64
}

// Diff says how two tables differ, whatever the order of their rows. It is "" if they do not.
func (t ClassTable) Diff(other ClassTable) string { return cmp.Diff(t.lines(), other.lines()) }

func (t ClassTable) lines() []string {
	lines := []string{fmt.Sprintf("%d nodes, %d bytes", t.Nodes, t.Bytes)}
	for _, row := range t.Classes {
		lines = append(lines, fmt.Sprintf("%+v", row))
	}
	slices.Sort(lines)
	return lines
}
