package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
)

// typeSavedHeap is the event with which a recording names the file of leaks --save-heap.
const typeSavedHeap = "saved_heap"

type savedHeap struct {
	// File is relative to the recording, so that the two can be moved together.
	File string `json:"file"`
	// Size tells the file from a later one of the same name, in which the ids mean other objects.
	Size int64 `json:"size"`
}

// A heapKeeper has the latest heap of each isolate until the verdict says which one leaks. They lie in
// files that have no name: in memory they could cost a container its limit, and a crash leaves no secrets behind.
type heapKeeper struct {
	dest *outfile.Dest

	mutex  sync.Mutex
	latest map[string]*os.File
	first  string
	err    error
}

// keepHeaps checks that the file can be written. Without a path it returns nil, which keeps nothing.
func (o *LeaksOptions) keepHeaps() (*heapKeeper, error) {
	if o.SaveHeap == "" {
		return nil, nil
	}
	dest, err := outfile.ChoosePrivate(o.SaveHeap, DefaultSnapshot)
	if err != nil {
		return nil, err
	}
	if dest.IsStream() || filepath.Clean(o.SaveHeap) == filepath.Clean(o.Output) {
		return nil, Usagef("--save-heap needs a file of its own, such as leak.heapsnapshot")
	}
	keeper := &heapKeeper{dest: dest, latest: map[string]*os.File{}}
	o.OnHeap = keeper.keep
	return keeper, nil
}

func (k *heapKeeper) keep(isolate string, graph *heapgraph.Graph) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	// The evidence now has the ids of this heap, so the one before is of no use.
	discard(k.latest[isolate])
	delete(k.latest, isolate)
	file, err := os.CreateTemp(k.dest.Dir(), ".heapspy-")
	if err != nil {
		k.err = err
		return
	}
	_ = os.Remove(file.Name()) // Windows allows this only once it is closed
	if err := graph.Write(file); err != nil {
		k.err = err
		discard(file)
		return
	}
	k.latest[isolate] = file
	k.first = cmp.Or(k.first, isolate)
}

func discard(file *os.File) {
	if file != nil {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
}

func (k *heapKeeper) close() {
	if k == nil {
		return
	}
	for _, file := range k.latest {
		discard(file)
	}
}

// save writes the heap that has the largest leak. A failure is a warning, since the verdict stands without it.
func (k *heapKeeper) save(r *Recording, findings *leak.Findings) {
	if k == nil {
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	isolate := k.isolateToSave(findings)
	file := k.latest[isolate]
	if file == nil {
		r.Warn(fmt.Sprintf("no heap was saved: %v", cmp.Or(k.err, errTooFewHeaps)))
		return
	}
	var size int64
	err := k.dest.Write(func(w io.Writer) (err error) {
		size, err = io.Copy(w, io.NewSectionReader(file, 0, math.MaxInt64))
		return err
	})
	if err != nil {
		r.Warn(fmt.Sprintf("no heap was saved: %v", err))
		return
	}
	r.Add(typeSavedHeap, isolate, savedHeap{pathFrom(filepath.Dir(r.Path()), k.dest.Path), size})
	r.caller.note("saved " + k.dest.Path)
}

var errTooFewHeaps = errors.New("the run took fewer than two")

func (k *heapKeeper) isolateToSave(findings *leak.Findings) string {
	for _, site := range findings.Sites {
		if site.ObjectID != 0 {
			return site.Target
		}
	}
	if k.latest["main"] != nil {
		return "main"
	}
	return k.first
}

// pathFrom writes a path as seen from a folder, or in full where that cannot be done.
func pathFrom(dir, path string) string {
	dir, _ = filepath.Abs(dir) // without a current folder both stay as they are, and Rel fails
	full, _ := filepath.Abs(path)
	relative, err := filepath.Rel(dir, full)
	if err != nil {
		return cmp.Or(full, path)
	}
	return filepath.ToSlash(relative)
}

// findSavedHeap returns the file that a recording names, or nil.
func findSavedHeap(history *trend.History, recording string) (*report.SavedHeap, error) {
	events := history.Latest(typeSavedHeap)
	if len(events) == 0 {
		return nil, nil
	}
	var saved savedHeap
	if err := events[0].Decode(&saved); err != nil {
		return nil, err
	}
	path := filepath.FromSlash(saved.File)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(recording), path)
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != saved.Size {
		return nil, fmt.Errorf("the heap of this run is no longer in %s", path)
	}
	return &report.SavedHeap{File: path, Target: events[0].Target}, nil
}
