package timeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// sketch is a timeline with one stack and one survivor, whose id is 5.
type sketch struct {
	allocated, alive, traceID int64
	ticks                     string // pairs of microseconds and the last id
	estimate                  int64
}

func (s sketch) warnings(t *testing.T) string {
	file := fmt.Sprintf(`{"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count","trace_node_id"],
		"node_types":[["synthetic","object"]],"edge_fields":["type","name_or_index","to_node"],"edge_types":[["property"]],
		"trace_function_info_fields":["name","script_name","script_id","line","column"],"sample_fields":["timestamp_us","last_assigned_id"],
		"trace_node_fields":["id","function_info_index","count","size","children"]},"node_count":2,"edge_count":1},
		"nodes":[0,0,1,0,1,0,1,1,5,%d,0,%d],"edges":[0,0,6],"trace_function_infos":[0,0,0,0,0,2,3,7,1,1],
		"trace_tree":[1,0,0,0,[2,1,9,%d,[]]],"samples":[%s],"strings":["","Cart","fill","/app.js"]}`, s.alive, s.traceID, s.allocated, s.ticks)
	g, err := heapgraph.Read(strings.NewReader(file), 0)
	if err != nil {
		t.Fatal(err)
	}
	origin := FileOrigin()
	origin.Allocated = s.estimate
	return strings.Join(Add(&stacks.Set{}, g, origin), "\n")
}

func TestEachErrorOfV8HasItsWarning(t *testing.T) {
	const prompt = "0,3,50000,5"
	if got := (sketch{900, 100, 2, prompt, 1000}).warnings(t); got != "" {
		t.Errorf("a sound timeline warns: %s", got)
	}
	for want, s := range map[string]sketch{
		"--no-compact":             {900, 100, 0, prompt, 0},
		"more is alive than":       {900, 1 << 20, 2, prompt, 0},
		"about 8.0 GiB":            {900, 100, 2, prompt, 8 << 30},
		"with gigabytes allocated": {3 << 30, 100, 2, prompt, 0},
		"busy for up to 9":         {900, 100, 2, "0,3,9000000,5", 0},
		"counts as second 0":       {900, 100, 2, "0,5,50000,5", 0},
	} {
		if got := s.warnings(t); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%+v: want one warning with %q, got %q", s, want, got)
		}
	}
}
