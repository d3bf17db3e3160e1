package snapshot

import (
	"context"
	"errors"

	"github.com/heapspy/heapspy/internal/target"
)

var errNoCopy = errors.New("this build of heapspy cannot copy a heap")

// copies holds one copy of each process's memory.
type copies struct{}

func (*copies) read(context.Context, *target.Isolate, measurements) (*Heap, error) {
	return nil, errNoCopy
}

func (*copies) close() {}
