package report

import (
	"cmp"
	"fmt"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

// WordFindings puts the codes of a verdict into words. One that has its words, as a stored one has, keeps them.
func WordFindings(f *leak.Findings) {
	if f.Reason != "" || f.Grounds == nil {
		return
	}
	for i := range f.Sites {
		s := &f.Sites[i]
		if s.Uncertain != nil {
			s.Doubt = WordReason(*s.Uncertain)
		}
		if s.Remark != nil {
			s.Note = WordReason(*s.Remark)
		} else if s.Heap == leak.WasmHeap && s.Verdict != leak.Growing {
			s.Note = "in Wasm"
		}
		if s.Verdict == leak.Growing {
			s.Fix = fixOf(*s)
		}
	}
	f.Reason = WordReason(*f.Grounds)
	switch f.Grounds.Code {
	case leak.SiteUncertain:
		f.Reason = f.Sites[0].Name + " grows, but " + f.Sites[0].Doubt
	case leak.PartUnseen:
		f.Reason += ": " + f.Unseen[0]
	case leak.NothingGrows:
		if f.TestSuite {
			f.Reason = "nothing grows by more than a test runner may keep of each file"
		}
	default:
	}
	isSaid := f.Grounds.Code == leak.NoEvidence || f.Grounds.Code == f.CutShort
	if f.Verdict == leak.Inconclusive && f.CutShort != "" && !isSaid {
		f.Reason += " (" + WordReason(leak.Reason{Code: f.CutShort}) + ")"
	}
	f.Advice = wordAdvice(f)
}

func wordAdvice(f *leak.Findings) string {
	var advice string
	hasProcessForEachFile := f.TestSuite && f.Cycles == 0
	switch {
	case f.Grounds.Code == leak.MallocRises, f.Grounds.Code == leak.GrowsOutside:
		return "run it with --native, which names the function that calls malloc in Node"
	case f.Verdict != leak.Inconclusive:
		return ""
	case f.Grounds.Code == leak.NoEvidence:
		return "run it again, to its end or until Ctrl-C"
	case f.Grounds.Code == leak.Shrinks:
		return "give the oldest first"
	case f.CutShort == leak.ActionFailed:
		return "mend the action, and run it again"
	case f.Grounds.Code == leak.PartUnseen && !hasProcessForEachFile:
		return "reach that part too, or leave it out with --only"
	case f.TestSuite:
		return "run more test files in one process (jest --runInBand, or vitest --no-isolate --maxWorkers=1)"
	case f.Needs == nil:
		return "take another snapshot later, and give them all"
	case f.Needs.Cycles > 0:
		advice = fmt.Sprintf("run it with --cycles %d", f.Needs.Cycles)
	default:
		advice = fmt.Sprintf("run it under load with -d %.0fs", f.Needs.Seconds)
	}
	if f.Snapshots == 0 && f.Grounds.Code != leak.FewCycles && f.Grounds.Code != leak.FewReadings {
		advice += ", and if possible with snapshots"
	}
	return advice
}

func cycleNoun(f *leak.Findings) string {
	if f.TestSuite {
		return "test file"
	}
	return "cycle"
}

// plainReasons are those that have no numbers.
var plainReasons = map[leak.Code]string{
	leak.NothingGrows:  "nothing keeps growing after the warm-up",
	leak.PartUnseen:    "nothing grows in what was seen, but not all was",
	leak.NothingRead:   "nothing could be read",
	leak.NoEvidence:    "the recording ends before its first checkpoint",
	leak.Slowing:       "its growth is slowing, as a cache's does",
	leak.MayBeInFlight: "so little that it may be requests in flight",
	leak.BeganLate:     "it began to grow only late in the run",
	leak.PartlyFreed:   "part of it was let go once the program was idle, as entries that expire are",
	leak.MayBeTrimmed:  "its source has a bound, a sweep or a timeout that may end that",
	leak.MayBeCode:     "without snapshots that cannot be told from compiled code",
	leak.OnlyNative:    "a buffer of the runtime's own",
	leak.Flattened:     "strings that V8 joins once, when they are first read",
	leak.TwoHeaps:      "two heaps cannot tell that from a single step",
	leak.LibrarysOwn:   "a few tiny entries of a library's own",
	leak.TestRecords:   "a test runner may keep that much of each file",
	leak.MayWander:     "it gains too little, beside what it held already, to rule out chance",
	leak.Shrinks:       "each snapshot is smaller than the one before",
	leak.Stopped:       "grew, then stopped",
	leak.Unsteady:      "grows a little, and not steadily",
	leak.Freed:         "let go once the program was idle",
	leak.NoHolderGrew:  "rose, but no holder leaks",
	leak.FollowsHeap:   "rose, but not by itself",
	leak.TargetEnded:   "the target ended",
	leak.Interrupted:   "it was interrupted",
	leak.TimeRanOut:    "-d ran out",
	leak.ActionFailed:  "the action failed",
	leak.Unfinished:    "the run has not ended, or heapspy was killed",
}

// WordReason gives a clause, with no capital and no full stop.
func WordReason(r leak.Reason) string {
	rate := units.Bytes(r.Rate)
	if trend.IsCount(r.Subject) {
		rate = fmt.Sprintf("%.0f", r.Rate)
	}
	rises := fmt.Sprintf("%s of %s rises by %s a minute", r.Subject, r.Target, rate)
	if r.Rate <= 0 {
		rises = fmt.Sprintf("%s of %s rises", r.Subject, r.Target)
	}
	holder := cmp.Or(r.Subject, "its holder")
	switch r.Code {
	case leak.PilesUp:
		return "what " + r.Subject + " allocates keeps piling up"
	case leak.OutOfMemory:
		return r.Target + " ran out of memory"
	case leak.MetricRises:
		return rises
	case leak.NoHolder:
		return rises + ", but no one holder keeps gaining"
	case leak.NoFunction:
		return rises + ", but no one function's objects do"
	case leak.MetricUnclear:
		return fmt.Sprintf("%s of %s is neither level nor clearly rising", r.Subject, r.Target)
	case leak.GrowsOutside, leak.MallocRises, leak.MallocFragmented, leak.PartRises:
		return wordNativeReason(r)
	case leak.WasmFragmented:
		return fmt.Sprintf("the heap of %s in %s is fragmenting: it grows by %s a minute while what is in use stays level", r.Subject, r.Target, rate)
	case leak.KeepsTestFiles:
		return fmt.Sprintf("it keeps at least %.0f finished test files alive, each with all the modules that it loaded", r.Amount)
	case leak.FewCycles:
		return fmt.Sprintf("a verdict takes at least %.0f cycles, and this run had %.0f", r.Limit, r.Amount)
	case leak.FewFiles:
		return fmt.Sprintf("a verdict takes at least %.0f test files in one process", r.Limit)
	case leak.FewReadings:
		return fmt.Sprintf("a verdict takes at least %.0f readings, and this run had %.0f", r.Limit, r.Amount)
	case leak.TooSmall:
		return fmt.Sprintf("its %.0f new entries weigh only %s", r.Amount, units.Bytes(r.Bytes))
	case leak.Filling:
		return fmt.Sprintf("%s is bounded and still filling: %.0f of %.0f, about %s when full", holder, r.Amount, r.Limit, units.Bytes(r.Bytes))
	case leak.Full:
		return fmt.Sprintf("%s has reached its bound of %.0f", holder, r.Limit)
	case leak.BoundTooHigh:
		return fmt.Sprintf("%s is bounded at %.0f, but the heap is full before that", holder, r.Limit)
	case leak.Timeouts:
		return fmt.Sprintf("it is held by timeouts of %s, which may let go when they fire", units.Seconds(r.Seconds))
	case leak.LongTimeouts:
		return fmt.Sprintf("these timeouts hold their memory for %s each, unless they are cleared", units.Seconds(r.Seconds))
	case leak.Expires:
		if r.Seconds > 0 {
			return fmt.Sprintf("its entries may expire after about %s", units.Seconds(r.Seconds))
		}
		return "its source removes entries by the clock, perhaps later than this run lasted"
	case leak.SameFunction:
		return "it also fills a holder that will let go, and this may end with that"
	case leak.ByRule:
		if rule := leak.RuleByID(r.Subject); rule != nil {
			return rule.Why
		}
	default:
	}
	return cmp.Or(plainReasons[r.Code], string(r.Code))
}

// explainSeries shows a series that rose for a harmless reason as level, with that reason.
func explainSeries(series []trend.Series, explained []leak.Reason) {
	for _, reason := range explained {
		for i, s := range series {
			if s.Verdict == trend.Growing && s.Target == reason.Target && s.Metric == reason.Subject {
				series[i].Verdict, series[i].SecondsToLimit = trend.Plateau, nil
				series[i].Reason = cmp.Or(plainReasons[reason.Code], plainReasons[leak.NoHolderGrew])
			}
		}
	}
}
