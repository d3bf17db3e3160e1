package wasmbin

import (
	"fmt"
	"slices"
)

const (
	// maxListed bounds a function's lists. No allocator reads more addresses or calls more functions.
	maxListed = 64
	// opening is how many instructions count as the start of a function.
	opening = 24
	// shimBytes is the most code that operator new and its like have.
	shimBytes = 160
)

// traits are what one pass over a function's code shows. They tell an allocator that has no names.
type traits struct {
	// statics are the fixed addresses that it loads from.
	statics []int64
	callees []int
	// constants has the bits of the telltales that it holds.
	constants uint32
	// frameFrom is 1 + the global from which it subtracts a constant, and sizeParam is 1 + the
	// parameter that it treats as a requested size. Both are 0 for none.
	frameFrom, sizeParam int
	// readsHeader is set if it starts by stepping back from its first parameter to a block's header,
	// and addsParams if it starts by adding its first two.
	readsHeader, addsParams bool
	// forwardsLast is set if it starts by passing its last parameter to a call.
	forwardsLast bool
	// multipliesParams is set if it starts by multiplying its first two parameters.
	multipliesParams bool
	stores, grows    bool
	// scansI64 and multipliesWide are set if it has i64.ctz and i64.mul.
	scansI64, multipliesWide bool
}

// The constants that give an allocator away.
const (
	smallRequest  = 1 << iota // dlmalloc's largest small request, at an alignment of 8 or 16
	hugeRequest               // dlmalloc's largest request, in C
	hugeInRust                // the same in Rust's port
	smallBucket               // from emmalloc's formula for a bucket
	largeBucket               // from the other half of that formula
	noMemoryErrno             // ENOMEM
)

func telltale(value int64) uint32 {
	switch {
	case value == 244, value == 245, value == 236, value == 237:
		return smallRequest
	case value == -65, value == -64:
		return hugeRequest
	case value >= -65600 && value <= -65580:
		return hugeInRust
	case value == 110:
		return smallBucket
	case value == 71:
		return largeBucket
	case value == 48:
		return noMemoryErrno
	}
	return 0
}

func (t *traits) holds(constants uint32) bool { return t.constants&constants == constants }

// survey decodes every function once.
func (m *Module) survey() {
	for i := m.imported; i < len(m.functions); i++ {
		if err := m.surveyFunction(&m.functions[i]); err != nil && m.codeError == nil {
			m.codeError = fmt.Errorf("function %d: %w", i, err)
		}
	}
}

func (m *Module) surveyFunction(f *function) error {
	var before, last instruction
	var count int
	// Optimisers reuse a parameter's slot, after which it no longer holds the parameter.
	var overwritten uint64
	isParam := func(i instruction) bool {
		return i.op == opLocalGet && i.value < int64(min(len(f.params), 64)) && overwritten&(1<<i.value) == 0
	}
	return m.scan(f, func(i instruction, _, _ int) {
		count++
		switch {
		case i.op == opConst:
			f.constants |= telltale(i.value)
			if isParam(last) && f.sizeParam == 0 && (i.value == -57 || i.value == -56) {
				f.sizeParam = int(last.value) + 1 // emmalloc's largest request
			}
		case i.op >= opLoad && i.op <= opLastLoad:
			if last.op == opConst {
				f.statics = addOnce(f.statics, int64(uint32(last.value))+i.value)
			}
		case i.op > opLastLoad && i.op <= opLastStore:
			f.stores = true
		case i.op == opCall, i.op == opReturnCall:
			f.callees = addOnce(f.callees, int(i.value))
			f.forwardsLast = f.forwardsLast || count <= opening && last.is(opLocalGet, len(f.params)-1) && isParam(last)
		case i.op == opLocalSet, i.op == opLocalTee:
			overwritten |= 1 << i.value
		case i.op == opMemoryGrow:
			f.grows = f.grows || i.value == 0
		case i.op == opMul:
			f.multipliesParams = f.multipliesParams || count <= opening/4 && before.is(opLocalGet, 0) && last.is(opLocalGet, 1)
		case i.op == opI64Mul:
			f.multipliesWide = true
		case i.op == opI64Ctz:
			f.scansI64 = true
		case i.op == opAdd, i.op == opSub:
			f.noteSum(before, last, i.op == opSub, isParam(before), count <= opening)
		}
		before, last = last, i
	})
}

// noteSum takes note of left + right, or left - right.
func (t *traits) noteSum(left, right instruction, subtracts, leftIsParam, early bool) {
	if early && !subtracts && leftIsParam && left.value == 0 && right.is(opLocalGet, 1) {
		t.addsParams = true
	}
	if right.op != opConst {
		return
	}
	step := right.value
	if subtracts {
		step = -step
	}
	switch {
	case left.op == opGlobalGet && step < 0 && t.frameFrom == 0:
		t.frameFrom = int(left.value) + 1
	case leftIsParam && left.value == 0 && (step == -4 || step == -8):
		t.readsHeader = t.readsHeader || early
	case leftIsParam && (step == 11 || step == 19) && t.sizeParam == 0: // dlmalloc's padding of a request
		t.sizeParam = int(left.value) + 1
	}
}

func addOnce[T comparable](list []T, item T) []T {
	if len(list) < maxListed && !slices.Contains(list, item) {
		return append(list, item)
	}
	return list
}

func (t *traits) sharedStatics(other *traits) (n int) {
	for _, address := range t.statics {
		if slices.Contains(other.statics, address) {
			n++
		}
	}
	return n
}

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
	index := m.only(func(f *function) bool {
		const leastState, leastBytes = 8, 1000
		return f.takesPointers(1) && len(f.params) == 1 && f.holds(smallRequest) && f.constants&(hugeRequest|hugeInRust) != 0 &&
			len(f.statics) >= leastState && f.end-f.start >= leastBytes
	})
	if index < 0 {
		return false
	}
	malloc := &m.functions[index]
	a.add(index, entry{role: allocates})
	for i := m.imported; i < len(m.functions); i++ {
		const stateToFree = 4
		switch f := &m.functions[i]; {
		case i == index || f.sharedStatics(&malloc.traits) < stateToFree || slices.Contains(f.callees, index):
		case f.takesPointers(0) && f.readsHeader:
			a.add(i, entry{role: frees})
		case f.takesPointers(0) && len(f.params) == 2 && f.addsParams:
			a.add(i, entry{role: disposes})
		}
	}
	for i := m.imported; i < len(m.functions); i++ {
		f := &m.functions[i]
		if !f.takesPointers(1) || !slices.Contains(f.callees, index) {
			continue
		}
		size, disposing := f.sizeParam-1, a.calledBy(f, disposes)
		switch n := len(f.params); {
		case n == 2 && size == 1 && f.forwardsLast && f.holds(hugeRequest) && a.calledBy(f, frees):
			a.add(i, entry{role: resizes, size: size})
		case n >= 3 && size == n-1 && f.readsHeader && f.holds(hugeInRust) && a.calledBy(f, frees):
			a.add(i, entry{role: resizes, size: size})
		case a.calledBy(f, frees) || !disposing:
		case n == 3 && f.forwardsLast && f.holds(noMemoryErrno|hugeRequest):
			a.add(i, entry{role: allocatesInto, size: 2})
		case n <= 2 && size >= 0:
			a.add(i, entry{role: allocates, size: size})
		}
	}
	return true
}

// findEmmalloc knows Emscripten's small allocator, all of whose requests pass through one memalign.
func (m *Module) findEmmalloc(a *allocator) bool {
	index := m.only(func(f *function) bool {
		return f.takesPointers(1) && len(f.params) <= 2 && f.holds(smallBucket|largeBucket) && f.scansI64 && f.sizeParam == len(f.params)
	})
	if index < 0 {
		return false
	}
	memalign := &m.functions[index]
	a.add(index, entry{role: allocates, size: memalign.sizeParam - 1})
	for i := m.imported; i < len(m.functions); i++ {
		if f := &m.functions[i]; f.takesPointers(0) && len(f.params) == 1 && f.readsHeader && f.holds(smallBucket|largeBucket) {
			a.add(i, entry{role: frees})
		}
	}
	for i := m.imported; i < len(m.functions); i++ {
		f := &m.functions[i]
		if f.takesPointers(1) && len(f.params) == 2 && f.sizeParam == 2 && slices.Contains(f.callees, index) && a.calledBy(f, frees) {
			a.add(i, entry{role: resizes, size: 1})
		}
	}
	return true
}

// isShim reports whether a function with no name does no more than pass a request on and return the
// block, as operator new does. It writes nothing into the block, or else only zeros as calloc does.
func (m *Module) isShim(index int) bool {
	const callocBytes = 600
	f := &m.functions[index]
	if m.FunctionName(index) != "" || !f.takesPointers(1) || len(f.params) > 3 {
		return false
	}
	size := f.end - f.start
	isMemalign := len(f.params) == 3 && f.holds(noMemoryErrno)
	return (!f.stores || isMemalign) && size <= shimBytes || (f.multipliesWide || f.multipliesParams) && len(f.params) == 2 && size <= callocBytes
}
