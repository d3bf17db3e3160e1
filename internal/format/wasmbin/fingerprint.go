package wasmbin

import "slices"

// only returns the one function that matches, or -1 if none or several do.
func (m *Module) only(matches func(*function) bool) int {
	found := -1
	for i := m.imported; i < len(m.functions); i++ {
		if matches(&m.functions[i]) {
			if found >= 0 {
				return -1
			}
			found = i
		}
	}
	return found
}

// findDlmalloc knows the C original, in Emscripten and wasi-libc, and Rust's port. malloc is too
// large to be inlined, and the rest of the family reads the same state as it does.
func (m *Module) findDlmalloc(a *allocator) bool {
	malloc := m.only(isDlmalloc)
	if malloc < 0 {
		return false
	}
	a.add(malloc, entry{role: allocates})
	for i := m.imported; i < len(m.functions); i++ {
		const stateToFree = 4
		switch f := &m.functions[i]; {
		case i == malloc || f.calls(malloc) || f.sharedStatics(&m.functions[malloc].traits) < stateToFree:
		case f.takesPointers(0) && f.readsHeader:
			a.add(i, entry{role: frees})
		case f.takesPointers(0) && len(f.params) == 2 && f.addsParams:
			a.add(i, entry{role: disposes})
		}
	}
	for i := m.imported; i < len(m.functions); i++ {
		if f := &m.functions[i]; f.takesPointers(1) && f.calls(malloc) {
			a.addDlmallocCaller(i, f)
		}
	}
	return true
}

func isDlmalloc(f *function) bool {
	const leastState, leastBytes = 8, 1000
	takesSize := f.takesPointers(1) && len(f.params) == 1
	hasLimits := f.holds(smallRequest) && (f.holds(hugeRequest) || f.holds(hugeInRust))
	isLarge := len(f.statics) >= leastState && f.end-f.start >= leastBytes
	return takesSize && hasLimits && isLarge
}

// addDlmallocCaller adds a caller of malloc if it is realloc, which also frees, or a memalign, which gives back its padding.
func (a *allocator) addDlmallocCaller(index int, f *function) {
	params, size := len(f.params), f.sizeParam-1
	if a.calledBy(f, frees) {
		inC := params == 2 && f.forwardsLast && f.holds(hugeRequest)
		inRust := params >= 3 && f.readsHeader && f.holds(hugeInRust)
		if size == params-1 && (inC || inRust) {
			a.add(index, entry{role: resizes, size: size})
		}
		return
	}
	switch {
	case !a.calledBy(f, disposes):
	case params == 3 && f.forwardsLast && f.holds(noMemoryErrno|hugeRequest):
		a.add(index, entry{role: allocatesInto, size: 2})
	case params <= 2 && size >= 0:
		a.add(index, entry{role: allocates, size: size})
	}
}

func (t *traits) calls(index int) bool { return slices.Contains(t.callees, index) }

// findEmmalloc knows Emscripten's small allocator, all of whose requests pass through one memalign.
func (m *Module) findEmmalloc(a *allocator) bool {
	const buckets = smallBucket | largeBucket
	memalign := m.only(func(f *function) bool { return f.takesSizeLast() && f.holds(buckets) && f.scansI64 })
	if memalign < 0 {
		return false
	}
	a.add(memalign, entry{role: allocates, size: m.functions[memalign].sizeParam - 1})
	for i := m.imported; i < len(m.functions); i++ {
		f := &m.functions[i]
		takesBlock := f.takesPointers(0) && len(f.params) == 1
		if takesBlock && f.readsHeader && f.holds(buckets) {
			a.add(i, entry{role: frees})
		}
	}
	for i := m.imported; i < len(m.functions); i++ {
		f := &m.functions[i]
		takesBlockAndSize := f.takesSizeLast() && len(f.params) == 2
		if takesBlockAndSize && f.calls(memalign) && a.calledBy(f, frees) {
			a.add(i, entry{role: resizes, size: 1})
		}
	}
	return true
}

// takesSizeLast fits a function that returns a block for a size, with at most one parameter before that.
func (f *function) takesSizeLast() bool {
	return f.takesPointers(1) && len(f.params) <= 2 && f.sizeParam == len(f.params)
}

// isShim reports whether a function with no name does no more than pass a request on and return the
// block, as operator new does. It writes nothing into the block, or else only zeros as calloc does.
func (m *Module) isShim(index int) bool {
	// These are the most code that operator new and its like have, and calloc.
	const shimBytes, callocBytes = 160, 600
	f := &m.functions[index]
	if m.FunctionName(index) != "" || !f.takesPointers(1) || len(f.params) > 3 {
		return false
	}
	size := f.end - f.start
	isMemalign := len(f.params) == 3 && f.holds(noMemoryErrno)
	onlyPassesOn := (!f.stores || isMemalign) && size <= shimBytes
	multiplies := f.multipliesWide || f.multipliesParams
	isCalloc := multiplies && len(f.params) == 2 && size <= callocBytes
	return onlyPassesOn || isCalloc
}
