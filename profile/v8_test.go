package profile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/profile"
)

type object = map[string]any

// drawNode draws a call tree, in today's form or in that of old Chromes, and returns its total.
func drawNode(t *rapid.T, old bool, depth int) (node object, total int64) {
	frame := object{
		"functionName": rapid.SampledFrom([]string{"", "f", "get x", "(V8 API)", "é\n"}).Draw(t, "name"),
		"url":          rapid.SampledFrom([]string{"", "file:///nowhere/a.js", "http://h/a.js?x", "node:fs"}).Draw(t, "url"),
		"scriptId":     rapid.SampledFrom([]any{"0", "7", 8}).Draw(t, "script"),
		"lineNumber":   rapid.IntRange(-1, 3).Draw(t, "line"), "columnNumber": rapid.IntRange(-1, 3).Draw(t, "column"),
	}
	if node = frame; !old {
		node = object{"callFrame": frame}
	}
	total = rapid.Int64Range(0, 1<<40).Draw(t, "size")
	node["selfSize"] = total
	var children []object
	for range rapid.IntRange(0, depth).Draw(t, "children") {
		child, size := drawNode(t, old, depth-1)
		children, total = append(children, child), total+size
	}
	node["children"] = children
	return node, total
}

func liveBytes(heap *profile.Heap) (total int64) {
	for _, sample := range heap.Samples {
		total += sample.LiveBytes
	}
	return total
}

func TestReadKeepsEveryByteUnderUniqueNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		head, want := drawNode(t, rapid.Bool().Draw(t, "old"), 4)
		file := object{"head": head}
		if rapid.Bool().Draw(t, "wrapped") {
			file = object{"id": 1, "result": object{"profile": file}}
		}
		text, _ := json.Marshal(file)
		heap, err := profile.Read(bytes.NewReader(text))
		if err != nil || liveBytes(heap) != want {
			t.Fatalf("want %d bytes of %+v: %v", want, heap, err)
		}
		named := map[string]*profile.Function{}
		for _, sample := range heap.Samples {
			for _, f := range sample.Stack {
				if other := named[f.Name]; f.Name == "" || (other != nil && *other != *f) {
					t.Fatalf("%+v and %+v share a name", f, other)
				}
				named[f.Name] = f
			}
		}
		if _, err := profile.Read(bytes.NewReader(text[:rapid.IntRange(0, len(text)-1).Draw(t, "cut")])); err == nil {
			t.Fatal("a truncated file was read")
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(`{"head":{"callFrame":{"functionName":"f","url":"a.js","scriptId":"1","lineNumber":0},"selfSize":8,"id":1,"children":[]},"samples":[{"nodeId":1}]}`)
	f.Add(`{"result":{"profile":{"head":{"functionName":"f","scriptId":1,"selfSize":8,"children":[null]}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if heap, err := profile.Read(strings.NewReader(text)); err == nil && heap.Validate() != nil {
			t.Errorf("read an invalid heap: %v", heap.Validate())
		}
	})
}

func TestRecordKeepsWhatItHasWhenTheActionFails(t *testing.T) {
	session := testkit.Node(t, testkit.Data("alloc", "known.js")).Dial()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	heap, err := profile.Record(ctx, session, &profile.Options{Mode: profile.Live, During: func(ctx context.Context) error {
		if _, err := profile.Record(ctx, session, nil); err == nil {
			t.Error("a second recording took the sampler")
		}
		defer cancel()
		return errors.Join(session.Call(ctx, "Runtime.evaluate", object{"expression": "work()", "awaitPromise": true}, nil), errors.New("no more load"))
	}})
	testkit.Must(t, err)
	if liveBytes(heap) < 30<<20 || !slices.Contains(heap.Warnings, "the action failed: no more load") {
		t.Errorf("got %d bytes, and %q", liveBytes(heap), heap.Warnings)
	}
	for _, options := range []profile.Options{{Mode: profile.Snapshot}, {Interval: -1}, {Interval: 1 << 31}} {
		if _, err := profile.Record(t.Context(), session, &options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}
