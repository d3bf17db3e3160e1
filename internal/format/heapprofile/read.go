package heapprofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

const (
	// maxBytes is a petabyte: above any heap, and low enough that sums cannot overflow.
	maxBytes = 1 << 50
	// maxNesting is far above V8's deepest stack.
	maxNesting = 5000
)

// Read reads a .heapprofile, bare or inside a protocol reply, and names its functions.
func Read(r io.Reader, name stacks.Namer) (*heap.Heap, error) {
	profile, err := decode(r)
	if err != nil {
		return nil, err
	}
	set := &stacks.Set{}
	profile.AddTo(set, symbol.FileScripts{}, heap.Labels{}, true)
	return set.Profile(heap.Live, name), nil
}

func decode(r io.Reader) (*Profile, error) {
	d := decoder{Decoder: json.NewDecoder(r), frames: map[CallFrame]CallFrame{}}
	profile := &Profile{}
	err := d.profile(profile)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return nil, errors.New("the profile is truncated; copy or capture it again")
	case err != nil:
		return nil, fmt.Errorf("the profile is damaged (%w); copy or capture it again", err)
	case profile.Head == nil:
		return nil, errors.New(`not a .heapprofile: it has no "head"; save one with --heap-prof or DevTools`)
	}
	return profile, nil
}

// A decoder reads the tree node by node. Decoding it in one call would hold the whole text in memory.
type decoder struct {
	*json.Decoder
	// frames lets the nodes of one function share its strings.
	frames  map[CallFrame]CallFrame
	bytes   float64
	nesting int
}

func (d *decoder) profile(p *Profile) error {
	return d.object(func(key string) (err error) {
		switch key {
		case "result", "profile":
			return d.profile(p)
		case "head":
			p.Head, err = d.node()
			return err
		case "samples":
			return d.array(func() error {
				p.Samples = append(p.Samples, Sample{})
				return d.Decode(&p.Samples[len(p.Samples)-1])
			})
		}
		return d.skip()
	})
}

func (d *decoder) node() (*Node, error) {
	node := &Node{}
	// In the oldest files a node holds its frame's fields itself, and counts lines and columns from 1.
	frame, isOld := &node.CallFrame, true
	err := d.object(func(key string) error {
		switch key {
		case "callFrame":
			isOld = false
			return d.Decode(frame)
		case "id":
			return d.Decode(&node.ID)
		case "selfSize":
			return d.size(&node.SelfSize)
		case "children":
			return d.array(func() error {
				child, err := d.node()
				node.Children = append(node.Children, child)
				return err
			})
		}
		return d.oldField(key, frame)
	})
	if isOld {
		frame.LineNumber--
		frame.ColumnNumber--
	}
	if shared, ok := d.frames[*frame]; ok {
		*frame = shared
	} else {
		d.frames[*frame] = *frame
	}
	return node, err
}

func (d *decoder) oldField(key string, frame *CallFrame) error {
	switch key {
	case "functionName":
		return d.Decode(&frame.FunctionName)
	case "url":
		return d.Decode(&frame.URL)
	case "scriptId":
		return d.Decode(&frame.ScriptID)
	case "lineNumber":
		return d.Decode(&frame.LineNumber)
	case "columnNumber":
		return d.Decode(&frame.ColumnNumber)
	}
	return d.skip()
}

func (d *decoder) size(size *float64) error {
	if err := d.Decode(size); err != nil {
		return err
	}
	d.bytes += *size
	if *size < 0 || d.bytes > maxBytes {
		return fmt.Errorf("a selfSize of %g", *size)
	}
	return nil
}

func (d *decoder) skip() error { return d.Decode(new(json.RawMessage)) }

// object calls field for each key, which must read the value.
func (d *decoder) object(field func(key string) error) error {
	start, err := d.Token()
	if err != nil {
		return err
	}
	if start != json.Delim('{') {
		return fmt.Errorf("an object is missing before byte %d", d.InputOffset())
	}
	return d.untilEnd(func() error {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string) // The decoder allows nothing else here.
		return field(key)
	})
}

// array calls element to read each. It takes null for an empty array.
func (d *decoder) array(element func() error) error {
	start, err := d.Token()
	if err != nil || start == nil {
		return err
	}
	if start != json.Delim('[') {
		return fmt.Errorf("an array is missing before byte %d", d.InputOffset())
	}
	return d.untilEnd(element)
}

func (d *decoder) untilEnd(next func() error) error {
	d.nesting++
	defer func() { d.nesting-- }()
	if d.nesting > maxNesting {
		return errors.New("it is nested too deeply")
	}
	for d.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
