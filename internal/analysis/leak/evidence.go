package leak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// RecordingKind is in the header of a recording of leaks.
const RecordingKind = "leaks"

// The types of event that a run adds to its recording. Of each type and target, the latest counts.
const (
	TypeRun      = "run"
	TypeEvidence = "evidence"
	TypeFindings = "findings"
)

// Evidence is all that a verdict rests on. It has names from the source and masked keys, and no values.
type Evidence struct {
	Run      Run
	Isolates []*Isolate
	// History has the readings, and the events of other kinds of evidence, such as Wasm heaps.
	History *trend.History
}

// Clock is what a run counts its progress in.
type Clock string

// The clocks.
const (
	// Cycles find the program at the same point of its work each time.
	Cycles Clock = "cycles"
	// Seconds leave out the time for which heapspy stopped the program.
	Seconds Clock = "seconds"
	// Files have an order, and nothing is known of the time between them.
	Files Clock = "files"
)

// Run is what is true of all isolates.
type Run struct {
	Clock  Clock `json:"clock"`
	Cycles int   `json:"cycles,omitempty"`
	// Planned is the seconds that -d gave.
	Planned  float64  `json:"planned,omitempty"`
	Files    []string `json:"files,omitempty"`
	CutShort Code     `json:"cut_short,omitempty"`
	// TestSuite is set if the program is Jest or Vitest. Its cycles are then test files.
	TestSuite bool `json:"test_suite,omitempty"`
	// Unseen are the processes, workers and frames that were out of reach.
	Unseen []string `json:"unseen,omitempty"`
	// CycleEnds lets a chart go by cycles.
	CycleEnds []CycleEnd `json:"cycle_ends,omitempty"`
}

// CycleEnd is the second of the recording by which a cycle's readings had been taken.
type CycleEnd struct {
	Cycle  int     `json:"cycle"`
	Second float64 `json:"second"`
}

// ByCycle keeps the last reading of each cycle, with the cycle's number in place of its second.
func ByCycle(readings []trend.Point, ends []CycleEnd) (points []trend.Point) {
	for _, end := range ends {
		taken := 0
		for taken < len(readings) && readings[taken].Second <= end.Second {
			taken++
		}
		if taken > 0 {
			points = append(points, trend.Point{Second: float64(end.Cycle), Value: readings[taken-1].Value})
		}
		readings = readings[taken:]
	}
	return points
}

// Isolate is the evidence about one JavaScript heap.
type Isolate struct {
	Name string `json:"-"`
	// Number counts the isolates in the order in which they came. The first is the program's main one.
	Number  int     `json:"number"`
	Runtime Runtime `json:"runtime"`
	PID     int     `json:"pid,omitempty"`
	Ended   bool    `json:"ended,omitempty"`
	// OutOfMemory is set if it died of a full heap, or was killed with next to no memory left.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
	// Late is set if it came after the warm-up.
	Late     bool `json:"late,omitempty"`
	Readings int  `json:"readings"`
	// Limit is that of V8's heap.
	Limit float64 `json:"limit,omitempty"`
	// Via is how its heaps were taken, and LongestPause the seconds that the slowest stopped it.
	Via          string  `json:"via,omitempty"`
	LongestPause float64 `json:"longest_pause,omitempty"`
	// Heaps is nil until two have been compared.
	Heaps *Heaps `json:"heaps,omitempty"`
	// Profiles has the samples of each kind of heap.
	Profiles []*Profile `json:"profiles,omitempty"`
	// CustomAllocator is set if its Wasm samples are those of an allocator of the program's own.
	CustomAllocator bool `json:"custom_allocator,omitempty"`
}

// Runtime is Node or Browser.
type Runtime string

// The runtimes.
const (
	Node    Runtime = "node"
	Browser Runtime = "browser"
)

// Checkpoint is a moment at which a heap was taken or the samplers were read.
type Checkpoint struct {
	// At is by the run's Clock, and Second by the recording's.
	At     float64 `json:"at"`
	Second float64 `json:"second,omitempty"`
	// Heap is V8's, and Buffers what its objects hold outside of it.
	Heap    float64 `json:"heap,omitempty"`
	Buffers float64 `json:"buffers,omitempty"`
	// Work is the number of samples taken so far, dead or alive. Under uneven load it is a better clock than time.
	Work float64 `json:"work,omitempty"`
}

// Total is all that JavaScript holds.
func (c Checkpoint) Total() float64 { return c.Heap + c.Buffers }

// ErrNoEvidence is for a recording of format 1, which kept only its verdict.
var ErrNoEvidence = errors.New("it has a verdict but not the evidence, since an older heapspy recorded it; run leaks again")

// ReadEvidence returns the latest evidence of a recording, however early that was cut short.
func ReadEvidence(history *trend.History) (*Evidence, error) {
	const firstFormat = 2
	if history.Header.Version < firstFormat {
		return nil, ErrNoEvidence
	}
	evidence := &Evidence{Run: Run{CutShort: Unfinished}, History: history}
	for _, event := range history.Latest(TypeRun) {
		evidence.Run = Run{}
		if err := event.Decode(&evidence.Run); err != nil {
			return nil, err
		}
	}
	for _, event := range history.Latest(TypeEvidence) {
		isolate := &Isolate{Name: event.Target}
		if err := event.Decode(isolate); err != nil {
			return nil, err
		}
		if !isolate.isWhole() {
			return nil, fmt.Errorf("the evidence about %s is damaged; delete its last line to judge by the one before", isolate.Name)
		}
		isolate.OutOfMemory = isolate.OutOfMemory || slices.ContainsFunc(history.Targets(), func(t trend.Target) bool {
			return t.Name == isolate.Name && t.OutOfMemory
		})
		// A tab's name changes with its first document.
		evidence.Isolates = slices.DeleteFunc(evidence.Isolates, func(i *Isolate) bool { return i.Number == isolate.Number })
		evidence.Isolates = append(evidence.Isolates, isolate)
	}
	return evidence, nil
}

// isWhole checks what the judge indexes by, since a file may have been edited.
func (i *Isolate) isWhole() bool {
	for _, profile := range i.Profiles {
		if profile == nil || !profile.isWhole() {
			return false
		}
	}
	return i.Heaps == nil || i.Heaps.isWhole()
}

func areInOrder(checkpoints []Checkpoint) bool {
	for k := 1; k < len(checkpoints); k++ {
		if checkpoints[k].At <= checkpoints[k-1].At {
			return false
		}
	}
	return len(checkpoints) > 0
}

// Of returns the verdict that a recording ends with. One that has none, because heapspy was killed or is
// still running, is judged by its evidence so far.
func Of(history *trend.History) (*Findings, error) {
	for _, event := range history.Latest(TypeFindings) {
		stored := &Findings{Sites: []Site{}, Unseen: []string{}}
		err := event.Decode(stored)
		if stored.Via == "" {
			stored.Via = viaOfFormat1(stored)
		}
		if stored.CutShort != Unfinished {
			return stored, err
		}
	}
	evidence, err := ReadEvidence(history)
	if errors.Is(err, ErrNoEvidence) {
		return Judge(&Evidence{History: history}), nil
	} else if err != nil {
		return nil, err
	}
	return Judge(evidence), nil
}

func viaOfFormat1(f *Findings) string {
	if f.Snapshots > 0 {
		return "v8"
	}
	return viaNone
}

const viaNone = "none"

// WarmUp is the moment from which growth counts in the main isolate, or zero if there is none.
func (e *Evidence) WarmUp() Checkpoint {
	for _, isolate := range e.Isolates {
		if checkpoints := isolate.checkpoints(); isolate.Number == 0 && len(checkpoints) > 0 {
			return checkpoints[0]
		}
	}
	return Checkpoint{}
}
