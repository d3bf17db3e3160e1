package main

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const (
	hugeLinks    = 28_000_000
	hugeLinkSize = 160
	// Each Link has one edge to the next, and this many to the one before.
	hugeBackEdges = 7
)

// benchHugeSnapshot pipes in a snapshot whose file and whose heap are both over 4 GiB, and checks the answer.
func benchHugeSnapshot(b *bench) {
	p := testkit.Start(b, "", testkit.Binary, "report", "--json", "/dev/stdin")
	size := writeHugeSnapshot(p.Stdin)
	_ = p.Stdin.Close()
	result := p.WaitFor(5 * testkit.Patience).Expect(0)
	const bytes = hugeLinks * hugeLinkSize
	want := testkit.ClassTable{Nodes: hugeLinks + 1, Bytes: bytes, Classes: []testkit.ClassRow{
		{Name: "Link", Count: hugeLinks, Shallow: bytes, Retained: bytes, Distance: 1},
	}}
	if diff := want.Diff(testkit.Decode[testkit.ClassTable](b, result.Stdout)); diff != "" || size <= 1<<32 {
		b.Fatalf("a file of %d bytes (-want +got):\n%s", size, diff)
	}
	b.table("A generated list, read from a pipe; its count and sizes are right", []string{"file MB", "nodes", "CPU s", "peak MiB"},
		[]string{fmt.Sprint(size / 1e6), fmt.Sprint(want.Nodes), fmt.Sprintf("%.1f", result.CPU.Seconds()), fmt.Sprintf("%.0f", peakMiB(p.Cmd.ProcessState))})
}

// writeHugeSnapshot leaves errors to the reader, which then fails.
func writeHugeSnapshot(to io.Writer) (size int64) {
	const width = 5
	w := bufio.NewWriterSize(to, 1<<20)
	defer w.Flush()
	write := func(text []byte) {
		n, _ := w.Write(text)
		size += int64(n)
	}
	var line []byte
	row := func(numbers ...int64) []byte {
		line = line[:0]
		for _, number := range numbers {
			line = strconv.AppendInt(append(line, ','), number, 10)
		}
		return append(line, '\n')
	}
	write(fmt.Appendf(nil, `{"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count"],"node_types":[["synthetic","object"]],`+
		`"edge_fields":["type","name_or_index","to_node"],"edge_types":[["shortcut","property","element"]]},"node_count":%d,"edge_count":%d},"nodes":[0,0,1,0,1`,
		hugeLinks+1, 1+hugeLinks*(1+hugeBackEdges)))
	for n := int64(1); n <= hugeLinks; n++ {
		write(row(1, 1, 2*n+1, hugeLinkSize, 1+hugeBackEdges))
	}
	write(fmt.Appendf(nil, `],"edges":[0,0,%d`, width))
	for n := int64(1); n <= hugeLinks; n++ {
		write(row(1, 2, min(n+1, hugeLinks)*width))
		write(slices.Repeat(row(2, 10_000+n%1000, max(n-1, 1)*width), hugeBackEdges))
	}
	write([]byte(`],"strings":["","Link","next"]}`))
	return size
}
