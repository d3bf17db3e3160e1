package snapshot

import (
	"context"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// Read is AskV8 for a caller that wants only the graph.
func Read(ctx context.Context, session *cdpclient.Session, progress func(Progress)) (*heapgraph.Graph, error) {
	return graphOf(AskV8(ctx, session, Request{Progress: progress}))
}

// ReadPage is Read for a page whose DOM nodes must keep their ids.
func ReadPage(ctx context.Context, session *cdpclient.Session, progress func(Progress)) (*heapgraph.Graph, error) {
	return graphOf(AskV8(ctx, session, Request{Progress: progress, KeepDOMIDs: true}))
}

func graphOf(heap *Heap, err error) (*heapgraph.Graph, error) {
	if err != nil {
		return nil, err
	}
	return heap.Graph, nil
}
