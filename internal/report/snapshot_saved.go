package report

import (
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/analysis/leak"
)

// SavedHeap is the file of leaks --save-heap, and the isolate whose heap it is.
type SavedHeap struct {
	File   string `json:"file"`
	Target string `json:"target"`
}

// AddSavedHeap leads from a report of leaks to the leaked objects in that heap.
func AddSavedHeap(d *Document, heap SavedHeap, recording string) {
	result := d.JSON.(*LeaksJSON) //nolint:forcetypeassert // Leaks says so.
	result.SavedHeap = &heap
	var steps []Step
	var listed []uint32
	for _, site := range result.Sites {
		isInHeap := site.Target == heap.Target && site.ObjectID != 0
		if !isInHeap || site.Verdict != leak.Growing || slices.Contains(listed, site.ObjectID) {
			continue
		}
		listed = append(listed, site.ObjectID)
		purpose := "an object of the uncertain growth"
		if site.Leak > 0 {
			purpose = "an object of leak " + strconv.Itoa(site.Leak)
		}
		steps = append(steps, objectStep(heap.File, site.ObjectID, purpose))
	}
	if len(steps) == 0 {
		steps = append(steps, Step{[]string{"heapspy", "report", heap.File}, "the classes and the largest holders"})
	}
	d.Next = slices.Concat(steps, []Step{viewStep(recording)}, d.Next)
}
