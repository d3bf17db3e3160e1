package wasmbin

import (
	"fmt"
	"slices"
)

const (
	// maxListed bounds a function's lists. No allocator reads more addresses or calls more functions.
	maxListed = 64
	// opening is how many instructions count as the start of a function, and firstSteps as its very start.
	opening    = 24
	firstSteps = 6
	// trackedParams is how many parameters fit in the bits of a number.
	trackedParams = 64
)

// traits are what one pass over a function's code shows. They tell an allocator that has no names.
type traits struct {
	// statics are the fixed addresses that it loads from.
	statics []int64
	callees []int
	// constants has the bits of the telling constants that it holds.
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

func constantKind(value int64) uint32 {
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

// readTraits decodes every function once.
func (m *Module) readTraits() {
	for i := m.imported; i < len(m.functions); i++ {
		r := traitReader{function: &m.functions[i]}
		err := m.scan(r.function, func(next instruction, _, _ int) { r.read(next) })
		if err != nil && m.codeError == nil {
			m.codeError = fmt.Errorf("function %d: %w", i, err)
		}
	}
}

// A traitReader fills in a function's traits, one instruction at a time.
type traitReader struct {
	*function
	count int
	// before and last are the two instructions before the current one, and so usually its operands.
	before, last instruction
	// overwritten has a bit for each parameter whose slot the optimiser has reused for something else.
	overwritten uint64
}

func (r *traitReader) isParam(i instruction) bool {
	return i.op == opLocalGet && i.value < int64(min(len(r.params), trackedParams)) && r.overwritten&(1<<i.value) == 0
}

func (r *traitReader) read(i instruction) {
	r.count++
	switch {
	case i.op == opConst:
		r.readConstant(i.value)
	case i.op >= opLoad && i.op <= opLastLoad:
		if r.last.op == opConst {
			r.statics = addOnce(r.statics, int64(uint32(r.last.value))+i.value)
		}
	case i.op > opLastLoad && i.op <= opLastStore:
		r.stores = true
	case i.op == opCall, i.op == opReturnCall:
		r.callees = addOnce(r.callees, int(i.value))
		if r.count <= opening && r.last.is(opLocalGet, len(r.params)-1) && r.isParam(r.last) {
			r.forwardsLast = true
		}
	case i.op == opLocalSet, i.op == opLocalTee:
		r.overwritten |= 1 << i.value
	case i.op == opMemoryGrow && i.value == 0:
		r.grows = true
	case i.op == opMul:
		if r.count <= firstSteps && r.before.is(opLocalGet, 0) && r.last.is(opLocalGet, 1) {
			r.multipliesParams = true
		}
	case i.op == opI64Mul:
		r.multipliesWide = true
	case i.op == opI64Ctz:
		r.scansI64 = true
	case i.op == opAdd, i.op == opSub:
		r.readSum(i.op == opSub)
	}
	r.before, r.last = r.last, i
}

func (r *traitReader) readConstant(value int64) {
	r.constants |= constantKind(value)
	isLargestRequest := value == -57 || value == -56 // emmalloc's, which it compares a size with
	if isLargestRequest && r.isParam(r.last) && r.sizeParam == 0 {
		r.sizeParam = int(r.last.value) + 1
	}
}

// readSum takes note of before + last, or before - last.
func (r *traitReader) readSum(subtracts bool) {
	left, right := r.before, r.last
	startsWithFirstParam := r.count <= opening && r.isParam(left) && left.value == 0
	if startsWithFirstParam && !subtracts && right.is(opLocalGet, 1) {
		r.addsParams = true
	}
	if right.op != opConst {
		return
	}
	step := right.value
	if subtracts {
		step = -step
	}
	stepsToHeader := step == -4 || step == -8
	padsRequest := step == 11 || step == 19 // as dlmalloc does, at an alignment of 8 or 16
	switch {
	case left.op == opGlobalGet && step < 0 && r.frameFrom == 0:
		r.frameFrom = int(left.value) + 1
	case startsWithFirstParam && stepsToHeader:
		r.readsHeader = true
	case r.isParam(left) && padsRequest && r.sizeParam == 0:
		r.sizeParam = int(left.value) + 1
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
