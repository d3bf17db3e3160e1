package leaks

import (
	"context"
	"regexp"
	"strconv"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// ask reads small numbers, which a graph lacks, from the copy or else from the live isolate. It runs none of the
// program's code. An object that has died since has a nil answer.
func (t *tracker) ask(ctx context.Context, taken *snapshot.Heap, questions []leak.Question) map[heapgraph.Node]leak.Numbers {
	answers := map[heapgraph.Node]leak.Numbers{}
	if t.runtime() == leak.Browser && hasWasmTable(taken.Graph) {
		return answers
	}
	for _, q := range questions {
		if taken.Via == snapshot.Copy {
			answers[q.Node] = taken.Numbers(q.Node)
		} else if t.alive() {
			answers[q.Node] = t.inspect(ctx, taken.Graph.ID(q.Node), q.Fields)
		}
	}
	return answers
}

// hasWasmTable reports a heap in which looking up any object by its id would crash a browser's process.
func hasWasmTable(g *heapgraph.Graph) bool {
	for n := range heapgraph.Node(g.NodeCount()) {
		if g.Type(n) != heapgraph.Object || g.Name(n) != "Table" {
			continue
		}
		// A class of the program's has a place in its source.
		if _, located := g.Location(n); !located {
			return true
		}
	}
	return false
}

var lengthInDescription = regexp.MustCompile(`^\w+\((\d+)\)$`)

func (t *tracker) inspect(ctx context.Context, id uint32, withFields bool) leak.Numbers {
	const group = "heapspy-inspect"
	ctx, cancel := t.withGCTimeout(ctx)
	defer cancel()
	session := t.isolate.Session
	defer session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	var object struct {
		Result struct{ ObjectID, Description, Subtype string }
	}
	byID := map[string]string{"objectId": strconv.FormatUint(uint64(id), 10), "objectGroup": group}
	if session.Call(ctx, "HeapProfiler.getObjectByHeapObjectId", byID, &object) != nil {
		return nil
	}
	numbers := leak.Numbers{}
	if match := lengthInDescription.FindStringSubmatch(object.Result.Description); match != nil {
		numbers[leak.Length], _ = strconv.ParseFloat(match[1], 64)
	}
	type field struct {
		Name  string
		Value struct{ Value any }
	}
	var fields struct{ Result, PrivateProperties []field }
	// V8 would describe every byte of a Buffer, at over a kilobyte each.
	plain := map[string]any{"objectId": object.Result.ObjectID, "ownProperties": true, "nonIndexedPropertiesOnly": true}
	if !withFields || object.Result.Subtype != "" || session.Call(ctx, "Runtime.getProperties", plain, &fields) != nil {
		return numbers
	}
	for _, f := range append(fields.Result, fields.PrivateProperties...) {
		if number, ok := f.Value.Value.(float64); ok {
			numbers[f.Name] = number
		}
	}
	return numbers
}
