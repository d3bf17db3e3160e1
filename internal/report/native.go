package report

import (
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/nativeheap"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

// shownProcesses is how many processes get a table of the parts of their RSS. The JSON has the rest.
const shownProcesses = 3

var partMeanings = map[string]string{
	trend.PartHeapUsed:  "JavaScript objects",
	trend.PartHeapSpare: "V8's room for more",
	trend.PartBuffers:   "Buffers and ArrayBuffers",
	trend.PartWasm:      "WebAssembly memories",
	trend.MallocInUse:   "what addons, libraries and Node itself have from malloc",
	trend.MallocFree:    "what was freed, and malloc keeps",
	trend.PartStacks:    "the stacks of threads",
	trend.PartFiles:     "code and mapped files",
	trend.PartOther:     "what native code has mapped by itself",
}

// judgeNative fills in the verdicts on malloc, and makes its two series agree with them.
func (r *WatchJSON) judgeNative(history *trend.History) {
	r.Native = nativeheap.Judge(history)
	r.RSSParts = nativeheap.Parts(history)
	for i := range r.Series {
		s := &r.Series[i]
		verdict := r.mallocOf(s.Target).Verdict
		switch {
		case s.Verdict != trend.Growing:
		case s.Metric == trend.MallocInUse && verdict == nativeheap.Fragmenting:
			s.Verdict = trend.Plateau
			s.Reason = "level beside the free space"
		case s.Metric == trend.MallocFree && verdict == nativeheap.Steady:
			s.Verdict = trend.Plateau
			s.Reason = "rises as what is in use falls"
		}
	}
}

func (r *WatchJSON) mallocOf(target string) nativeheap.Judged {
	for _, judged := range r.Native {
		if judged.Target == target {
			return judged
		}
	}
	return nativeheap.Judged{}
}

func (r *WatchJSON) mallocFragmentsHeadline() (string, bool) {
	if len(r.Native) == 0 || r.Native[0].Verdict != nativeheap.Fragmenting {
		return "", false
	}
	m := r.Native[0]
	return fmt.Sprintf("Fragmenting: malloc in %s keeps %s that is free, and %s more each minute, while %s stays in use",
		m.Target, units.Bytes(*m.Free), units.Bytes(m.PerMinute), units.Bytes(*m.InUse)), true
}

// inWhichPart continues a sentence about a growing RSS.
func (r *WatchJSON) inWhichPart(s trend.Series) string {
	part, found := nativeheap.Fastest(r.RSSParts, s.Target)
	if s.Metric != trend.RSS || !found {
		return ""
	}
	return fmt.Sprintf(", most of all in %s: %s", part.Name, r.meaningOf(part))
}

func (r *WatchJSON) meaningOf(part nativeheap.Part) string {
	if part.Name == trend.PartOther && r.mallocOf(part.Target).InUse == nil {
		return "malloc, and all else that is not listed"
	}
	return partMeanings[part.Name]
}

// nativeBlocks show the parts of RSS, first of the processes in which something grows.
func (r *WatchJSON) nativeBlocks() (blocks []Block) {
	shown := 0
	for _, s := range r.Series {
		if len(s.PartSeries) > 0 && shown < shownProcesses {
			blocks = append(blocks, r.partBlocks(s.Target)...)
			shown++
		}
	}
	if slices.ContainsFunc(r.Native, func(m nativeheap.Judged) bool { return m.Verdict == nativeheap.Fragmenting }) {
		blocks = append(blocks, fragmentationRemedies)
	}
	return blocks
}

func (r *WatchJSON) partBlocks(target string) []Block {
	table := Table{Title: "What the RSS of " + target + " is made of", Columns: []Column{
		{Name: "part"}, {Name: "last", Numeric: true}, r.slopeColumn(),
		{Name: "trend", TextOnly: true}, {Name: "verdict"}, {Name: "what it is", Optional: true},
	}}
	var charts []Block
	for _, part := range r.RSSParts {
		if part.Target != target || part.Series.Peak == 0 {
			continue
		}
		table.Rows = append(table.Rows, []string{
			part.Name, units.Bytes(part.Bytes), r.slopeOf(part.Series), trendLine(part.Series), string(part.Verdict), r.meaningOf(part),
		})
		if part.Verdict == trend.Growing {
			charts = append(charts, PageOnly{chartOf(part.Series)})
		}
	}
	if fastest, found := nativeheap.Fastest(r.RSSParts, target); found {
		table.Note = fmt.Sprintf("What grows the most is %s: %s. ", fastest.Name, r.meaningOf(fastest))
	}
	if malloc := r.mallocOf(target); malloc.InUse == nil {
		table.Note += "What malloc uses and what it keeps is unknown, and counts as other: " + malloc.Reason + "."
	}
	return append([]Block{table}, charts...)
}

var fragmentationRemedies = Text{Title: "Against fragmentation, start the program with one of these", Verbatim: true, Lines: []string{
	"LD_PRELOAD=libjemalloc.so.2    another allocator, which gives pages back",
	"MALLOC_MMAP_THRESHOLD_=16384   large blocks go back at once, for some CPU",
	"MALLOC_ARENA_MAX=2             helps only if many threads allocate",
}}
