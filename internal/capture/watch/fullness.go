package watch

// Shares of a heap's limit.
const (
	// runningOut is from where a heap is collected even if its budget of pauses is not yet earned.
	runningOut = 0.4
	// full is a little under the 80% from which V8 gives up on a heap that its collections do not shrink.
	full = 0.75
	// filled is how much a heap must have gained while it was watched, unless a collection left it full.
	filled = 0.1
)

// fullness follows how near a heap is to its limit. V8 announces a full heap only to a debugger, which
// slows a program, so watch tells that death from the last readings.
type fullness struct {
	limit float64
	// first, previous and last are readings, garbage and all. collected is the last one without.
	first, previous, last, collected float64
}

func (f *fullness) note(found *measurement) {
	if found.state != nil {
		f.limit = found.state.Limit
	}
	f.previous = f.last
	f.last = found.usage.UsedSize
	if f.first == 0 {
		f.first = f.last
		f.previous = f.last
	}
	if found.collected {
		f.collected = f.last
	}
}

// next is the size at the next reading, if the heap keeps its pace.
func (f *fullness) next() float64 { return f.last + max(f.last-f.previous, 0) }

func (f *fullness) isRunningOut() bool {
	return f.limit > 0 && f.next() > runningOut*f.limit && f.last-f.collected > filled*f.limit
}

// isFull reports a heap at its limit, which is not merely full of garbage.
func (f *fullness) isFull() bool {
	holdsMuch := f.collected-f.first > filled*f.limit || f.collected > full*f.limit
	return f.limit > 0 && f.next() > full*f.limit && holdsMuch
}
