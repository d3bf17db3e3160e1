package v8heap

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/memimage"
)

// A specimen is the memory of testdata/sampled.js under the node on PATH. Tests that change it take a clone.
// They share its walker, and so do not run in parallel.
type specimen struct {
	isolate  *Isolate
	symbols  Symbols
	heap     *Heap
	ordinals []uint64 // of the samples that V8 says are of the function keep
}

var takeSpecimen = sync.OnceValues(func() (*specimen, error) {
	cmd := exec.Command("node", "testdata/sampled.js")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer func() { _ = cmd.Wait() }()
	defer stdin.Close()
	s := &specimen{}
	if err := json.NewDecoder(stdout).Decode(&s.ordinals); err != nil {
		return nil, err
	}
	return s, s.copyFrom(fmt.Sprintf("/proc/%d/", cmd.Process.Pid))
})

func newSpecimen(t testing.TB) *specimen {
	t.Helper()
	s, err := takeSpecimen()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *specimen) copyFrom(proc string) error {
	awaitRead(proc)
	memory, err := os.Open(proc + "mem")
	if err != nil {
		return err
	}
	defer memory.Close()
	live := &memimage.Image{Mappings: readMappings(proc), Rest: memory}
	binary, err := os.Open(Binary(live.Mappings, proc+"exe"))
	if err != nil {
		return err
	}
	defer binary.Close()
	s.symbols, err = ReadSymbols(binary)
	if err != nil {
		return err
	}
	isolates, err := Read(live, s.symbols)
	if err != nil {
		return err
	}
	ranges, err := isolates[0].Native()
	if err != nil {
		return err
	}
	for _, page := range Pages(live) {
		ranges = append(ranges, page.Range)
	}
	s.isolate = isolates[0].In(&memimage.Image{Mappings: live.Mappings, Regions: copyRanges(live, ranges)})
	s.heap, err = s.isolate.Graph()
	return err
}

// awaitRead waits until the main thread is in a system call on descriptor 0, or gives up so that the copy fails.
func awaitRead(proc string) {
	for range 6000 {
		call, _ := os.ReadFile(proc + "syscall")
		if words := strings.Fields(string(call)); len(words) > 3 && words[1] == "0x0" && words[3] == "0x1" {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func readMappings(proc string) (mappings []memimage.Mapping) {
	text, _ := os.ReadFile(proc + "maps")
	for lines := bufio.NewScanner(strings.NewReader(string(text))); lines.Scan(); {
		var m memimage.Mapping
		var rights, device, inode string
		_, _ = fmt.Sscanf(lines.Text(), "%x-%x %s %x %s %s %s", &m.Start, &m.End, &rights, &m.Offset, &device, &inode, &m.Path)
		if rights[0] == 'r' {
			mappings = append(mappings, m)
		}
	}
	return mappings
}

func copyRanges(live *memimage.Image, ranges []memimage.Range) (regions []memimage.Region) {
	slices.SortFunc(ranges, func(a, b memimage.Range) int { return int(a.Start - b.Start) })
	var end uint64
	for _, r := range ranges {
		if start := max(r.Start, end); start < r.End {
			regions = append(regions, memimage.Region{Start: start, Data: live.Bytes(start, int(r.End-start))})
			end = r.End
		}
	}
	return regions
}

func (s *specimen) clone() *memimage.Image {
	image := *s.isolate.image
	image.Regions = slices.Clone(image.Regions)
	for i, region := range image.Regions {
		image.Regions[i].Data = slices.Clone(region.Data)
	}
	return &image
}

// values returns the objects that a property, an element or a variable holds for sure. A word on the stack or in a hidden
// field may be stale, so damage to what only such a word leads to cannot be told from garbage.
func (s *specimen) values() (pointers []uint64) {
	g := s.heap.Graph
	seen := map[heapgraph.Node]bool{}
	for pending := []heapgraph.Node{heapgraph.Root}; len(pending) > 0; pending = pending[1:] {
		for e := range g.Edges(pending[0]) {
			to, kind := g.To(e), g.EdgeType(e)
			isSure := kind != heapgraph.HiddenEdge && kind != heapgraph.WeakEdge && g.Name(to) != "(Stack roots)"
			if !isSure || seen[to] {
				continue
			}
			seen[to] = true
			pending = append(pending, to)
			isVisible := !slices.Contains([]heapgraph.NodeType{heapgraph.Hidden, heapgraph.Synthetic, heapgraph.Native}, g.Type(to))
			pointer := s.heap.walker.pointerTo(to)
			// A few properties hold one of V8's maps, and writing that over another map makes a valid object.
			if kind <= heapgraph.PropertyEdge && isVisible && !s.heap.walker.object(pointer).is("Map") {
				pointers = append(pointers, pointer)
			}
		}
	}
	return pointers
}

func objectsNamed(g *heapgraph.Graph, name string) (nodes []heapgraph.Node) {
	for n := range heapgraph.Node(g.NodeCount()) {
		if g.Type(n) == heapgraph.Object && g.Name(n) == name {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
