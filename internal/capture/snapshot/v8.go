package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

const (
	// betweenTasks waits for the event loop, for ever on a busy target.
	betweenTasks = "HeapProfiler.takeHeapSnapshot"
	// atOnce sends the same bytes, whether or not anything was being tracked, but gives Blink's objects new ids.
	atOnce = "HeapProfiler.stopTrackingHeapObjects"
)

const headerSize = 4096

var headerCounts = regexp.MustCompile(`"node_count":(\d+),"edge_count":(\d+)`)

// Progress says how far V8's snapshot is. V8 first walks the heap, and then sends the bytes.
type Progress struct {
	// Walked is the part of the heap that V8 has seen, from 0 to 1.
	Walked float64
	// Sent is the part of the nodes and edges that has arrived, from 0 to 1.
	Sent  float64
	Bytes int64
}

// AskV8 takes V8's snapshot with no guard. The target collects its garbage and pauses meanwhile. The bytes are
// read as a graph while they arrive, which also shows that none was lost: Chrome drops messages when its queue is full.
//
// An object keeps its id from one snapshot to the next until any client disconnects. If the session
// tracks allocations, that ends here, and the snapshot carries the traces.
func AskV8(ctx context.Context, session *cdpclient.Session, request Request) (*Heap, error) {
	began := time.Now()
	r, w := io.Pipe()
	received := make(chan error, 1)
	go func() {
		err := receive(ctx, session, io.MultiWriter(cmp.Or(request.File, io.Discard), w), request)
		_ = w.CloseWithError(err)
		received <- err
	}()
	graph, err := heapgraph.Read(r, 0)
	if err != nil {
		err = fmt.Errorf("the snapshot that arrived is not whole: %w", err)
	}
	_ = r.CloseWithError(err)
	if err := cmp.Or(<-received, err); err != nil {
		return nil, err
	}
	return &Heap{Graph: graph, Via: V8, Stall: time.Since(began)}, nil
}

// receive writes V8's bytes to w.
func receive(ctx context.Context, session *cdpclient.Session, w io.Writer, request Request) error {
	if err := callPromptly(ctx, session, "HeapProfiler.enable", nil); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s := &stream{w: w, report: request.Progress, abort: abort}
	defer s.close()
	defer session.On("HeapProfiler.addHeapSnapshotChunk", s.onChunk)()
	defer session.On("HeapProfiler.reportHeapSnapshotProgress", s.onProgress)()

	method := atOnce
	if request.KeepDOMIDs {
		method = betweenTasks
	}
	err := session.Call(ctx, method, map[string]bool{"reportProgress": request.Progress != nil}, nil)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, cdpclient.ErrClosed):
		return fmt.Errorf("the snapshot is incomplete, perhaps because the target ran out of memory: %w", err)
	case err == nil && s.close() == 0:
		return errors.New("the target sent an empty snapshot")
	}
	return err
}

// callPromptly is for a call that costs the target nothing.
func callPromptly(ctx context.Context, session *cdpclient.Session, method string, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errSilent)
	defer cancel()
	err := session.Call(ctx, method, nil, result)
	if errors.Is(err, errSilent) {
		return errSilent
	}
	return err
}

// stream takes the events of one snapshot.
type stream struct {
	mu          sync.Mutex
	w           io.Writer // nil once closed
	report      func(Progress)
	abort       func(error)
	progress    Progress
	lines, rows float64
}

// close makes sure that nothing more is written, and returns how much was.
func (s *stream) close() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
	return s.progress.Bytes
}

func (s *stream) onChunk(params json.RawMessage) {
	var event struct{ Chunk string }
	s.handle(params, &event, func() error {
		n, err := io.WriteString(s.w, event.Chunk)
		if s.progress.Bytes == 0 {
			s.rows = rowsIn(event.Chunk[:min(len(event.Chunk), headerSize)])
		}
		// V8 ends each row with a newline. The strings that follow are a small part of most files.
		s.lines += float64(strings.Count(event.Chunk, "\n"))
		s.progress = Progress{Walked: 1, Sent: min(s.lines/max(s.rows, 1), 1), Bytes: s.progress.Bytes + int64(n)}
		return err
	})
}

// rowsIn is the number of nodes and edges that a header announces, or 0.
func rowsIn(header string) float64 {
	counts := headerCounts.FindStringSubmatch(header)
	if counts == nil {
		return 0
	}
	nodes, _ := strconv.ParseFloat(counts[1], 64)
	edges, _ := strconv.ParseFloat(counts[2], 64)
	return nodes + edges
}

func (s *stream) onProgress(params json.RawMessage) {
	var event struct{ Done, Total float64 }
	s.handle(params, &event, func() error {
		s.progress.Walked = max(0, min(event.Done/max(event.Total, 1), 1))
		return nil
	})
}

func (s *stream) handle(params json.RawMessage, event any, apply func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil {
		return
	}
	err := json.Unmarshal(params, event)
	if err == nil {
		err = apply()
	}
	if err != nil {
		s.w = nil
		s.abort(err)
	} else if s.report != nil {
		s.report(s.progress)
	}
}
