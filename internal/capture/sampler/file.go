package sampler

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// maxNodeBytes is a petabyte: above any heap, and low enough that sums cannot overflow.
const maxNodeBytes = 1 << 50

// wrapping is a profile, or a protocol reply around one.
type wrapping struct {
	Head            *fileNode
	Samples         []Sample
	Result, Profile *wrapping
}

// fileNode also takes the oldest form, in which a node holds its frame's fields itself and counts
// lines and columns from 1.
type fileNode struct {
	CallFrame
	ID       int
	Frame    *CallFrame `json:"callFrame"`
	SelfSize float64
	Children []*fileNode
}

// ReadFile adds a .heapprofile to set.
func ReadFile(r io.Reader, set *stacks.Set) error {
	file := &wrapping{}
	if err := json.NewDecoder(r).Decode(file); errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("the profile is truncated; copy or capture it again")
	} else if err != nil {
		return fmt.Errorf("the profile is damaged (%w); copy or capture it again", err)
	}
	for file.Head == nil {
		switch {
		case file.Result != nil:
			file = file.Result
		case file.Profile != nil:
			file = file.Profile
		default:
			return errors.New("not a .heapprofile: it has no \"head\"; save one with --heap-prof or DevTools")
		}
	}
	var total float64
	head, err := file.Head.node(&total)
	if err != nil {
		return err
	}
	(&Profile{head, file.Samples}).AddTo(set, scripts.New(nil, scripts.Options{}), heap.Labels{}, true)
	return nil
}

func (n *fileNode) node(total *float64) (*Node, error) {
	if n == nil {
		return nil, errors.New("the profile is damaged (a node is null); copy or capture it again")
	}
	if *total += n.SelfSize; n.SelfSize < 0 || *total > maxNodeBytes {
		return nil, fmt.Errorf("the profile is damaged (a selfSize of %g); copy or capture it again", n.SelfSize)
	}
	node := &Node{ID: n.ID, SelfSize: n.SelfSize, CallFrame: n.CallFrame}
	node.CallFrame.LineNumber--
	node.CallFrame.ColumnNumber--
	if n.Frame != nil {
		node.CallFrame = *n.Frame
	}
	for _, child := range n.Children {
		converted, err := child.node(total)
		if err != nil {
			return nil, err
		}
		node.Children = append(node.Children, converted)
	}
	return node, nil
}
