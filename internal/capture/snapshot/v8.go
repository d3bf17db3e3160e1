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

// Progress says how far a snapshot is. V8 first walks the heap, and then sends the bytes.
type Progress struct {
	// Walked is the part of the heap that V8 has seen, from 0 to 1.
	Walked float64
	// Sent is the part of the nodes and edges that has arrived, from 0 to 1.
	Sent  float64
	Bytes int64
}

// Write streams a snapshot to w, byte for byte as V8 sends it. The target collects its garbage and
// pauses meanwhile. progress may be nil, and must return quickly.
//
// An object keeps its id from one snapshot to the next until any client disconnects. If the session
// tracks allocations, that ends here, and the snapshot carries the traces.
func Write(ctx context.Context, session *cdpclient.Session, w io.Writer, progress func(Progress)) error {
	return write(ctx, session, atOnce, w, progress)
}

func write(ctx context.Context, session *cdpclient.Session, method string, w io.Writer, progress func(Progress)) error {
	if err := ping(ctx, session); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s := &stream{w: w, report: progress, abort: abort}
	defer s.close()
	defer session.On("HeapProfiler.addHeapSnapshotChunk", s.onChunk)()
	defer session.On("HeapProfiler.reportHeapSnapshotProgress", s.onProgress)()

	err := session.Call(ctx, method, map[string]bool{"reportProgress": progress != nil}, nil)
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

func ping(ctx context.Context, session *cdpclient.Session) error {
	short, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err := session.Call(short, "HeapProfiler.enable", nil, nil)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("the target did not answer in %s: it is stopped, or in a loop that V8 cannot interrupt; try again when it runs", answerTimeout)
	}
	return err
}

// HeapSize returns the bytes that the isolate uses, or 0 if it does not say at once.
func HeapSize(ctx context.Context, session *cdpclient.Session) int64 {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var usage struct{ UsedSize float64 }
	_ = session.Call(ctx, "Runtime.getHeapUsage", nil, &usage)
	return int64(usage.UsedSize)
}

// Read takes a snapshot straight into a graph, with no file between.
func Read(ctx context.Context, session *cdpclient.Session, progress func(Progress)) (*heapgraph.Graph, error) {
	return Tee(ctx, session, io.Discard, progress)
}

// ReadPage is Read for a page whose DOM nodes must keep their ids. It waits for the page's event loop.
func ReadPage(ctx context.Context, session *cdpclient.Session, progress func(Progress)) (*heapgraph.Graph, error) {
	return tee(ctx, session, betweenTasks, io.Discard, progress)
}

// Tee is Read that also writes V8's bytes to file.
func Tee(ctx context.Context, session *cdpclient.Session, file io.Writer, progress func(Progress)) (*heapgraph.Graph, error) {
	return tee(ctx, session, atOnce, file, progress)
}

func tee(ctx context.Context, session *cdpclient.Session, method string, file io.Writer, progress func(Progress)) (*heapgraph.Graph, error) {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(ctx, session, method, io.MultiWriter(file, w), progress)
		_ = w.CloseWithError(err)
		written <- err
	}()
	graph, err := heapgraph.Read(r, 0)
	_ = r.CloseWithError(err)
	if err := <-written; err != nil {
		return nil, err
	}
	return graph, err
}

func askV8(ctx context.Context, session *cdpclient.Session, request Request) (*Heap, error) {
	method := atOnce
	if request.KeepDOMIDs {
		method = betweenTasks
	}
	began := time.Now()
	graph, err := tee(ctx, session, method, cmp.Or(request.File, io.Discard), request.Progress)
	return &Heap{Graph: graph, Via: V8, Stall: time.Since(began)}, err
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
		if counts := headerCounts.FindStringSubmatch(event.Chunk[:min(len(event.Chunk), headerSize)]); s.progress.Bytes == 0 && counts != nil {
			nodes, _ := strconv.ParseFloat(counts[1], 64)
			edges, _ := strconv.ParseFloat(counts[2], 64)
			s.rows = nodes + edges
		}
		// V8 ends each row with a newline. The strings that follow are a small part of most files.
		s.lines += float64(strings.Count(event.Chunk, "\n"))
		s.progress = Progress{Walked: 1, Sent: min(s.lines/max(s.rows, 1), 1), Bytes: s.progress.Bytes + int64(n)}
		return err
	})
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
