package wasmbin

import (
	"encoding/binary"
	"math"
)

// The first argument of the hook. The agent knows the same numbers.
const (
	hookAllocated = iota // with the block and its size
	hookFreed            // with the block
	hookDisposed         // with the block of a chunk, and the chunk's size
	hookGrew             // with the pages before, and the pages added
)

// A block's slot in the table of marks is the top bits of its address times the golden ratio.
const (
	markBits   = 14
	markFactor = -1640531535
)

// wrappers writes the added code. Its fields are the indexes of what was appended to the module.
type wrappers struct {
	hookType              int
	hookTable, marksTable int
	// countdown holds the bytes until the next sample, and busy is 1 while the allocator runs.
	countdown, busy int
	grow            int
}

// declarations returns the items to append, by section.
func (w wrappers) declarations() map[byte][]code {
	const bounded, mutable = 1, 1
	export := func(name string, kind byte, index int) code { return code(nil).name(name).op(kind, index) }
	return map[byte][]code{
		sectionType: {
			{typeFunc, 3, typeI32, typeI32, typeI32, 0},
			{typeFunc, 1, typeI32, 1, typeI32},
		},
		sectionTable: {
			{typeFuncref, bounded, 1, 1},
			code{typeExternref, bounded}.uint(1 << markBits).uint(1 << markBits),
		},
		sectionGlobal: {
			// No allocation reaches infinity, so a start function runs before the hook is set.
			code{typeF64, mutable}.float(math.Inf(1)).add(opEnd),
			code{typeI32, mutable}.constant(0).add(opEnd),
		},
		sectionExport: {
			export(exportHook, kindTable, w.hookTable),
			export(exportMarks, kindTable, w.marksTable),
			export(exportCountdown, kindGlobal, w.countdown),
			export(exportBusy, kindGlobal, w.busy),
			export(exportMemory, kindMemory, 0),
		},
	}
}

func (c code) float(value float64) code {
	return binary.LittleEndian.AppendUint64(c.add(opF64Const), math.Float64bits(value))
}

func local(index int) code { return code(nil).op(opLocalGet, index) }

// when runs then if the value on the stack is not zero.
func (c code) when(then code) code { return c.add(opIf, typeEmpty).add(then...).add(opEnd) }

func (w wrappers) callHook(event int32, first, second code) code {
	return code(nil).constant(event).add(first...).add(second...).constant(0).op(opCallIndirect, w.hookType).uint(w.hookTable)
}

// wrap returns the body that stands in for a function of the allocator, now at the index original.
func (w wrappers) wrap(e entry, params, original int) code {
	var call code
	for i := range params {
		call = call.add(local(i)...)
	}
	call = call.op(opCall, original)
	zero := code(nil).constant(0)
	noLocals := code{0}
	switch e.role {
	case frees:
		return noLocals.add(w.release(hookFreed, local(e.block), zero)...).add(call...).add(opEnd)
	case disposes:
		return noLocals.add(w.release(hookDisposed, local(0).constant(8).add(opAdd), local(1))...).add(call...).add(opEnd)
	}

	result, size := local(params), local(e.size)
	c := code{1, 1, typeI32}.op(opGlobalGet, w.busy).when(call.add(opReturn))
	c = c.constant(1).op(opGlobalSet, w.busy).add(call...).op(opLocalSet, params).constant(0).op(opGlobalSet, w.busy)
	switch e.role {
	case allocatesInto:
		const aligned = 2
		c = c.add(result...).add(opEqz).when(w.count(local(0).add(opLoad, aligned, 0), size))
	case allocatesMany:
		c = c.add(result...).when(w.count(result, local(0).add(local(1)...).add(opMul)))
	case resizes:
		// The old block is gone if there is a new one, or if nothing was asked for.
		c = c.add(result...).add(size...).add(opEqz, opOr).when(w.release(hookFreed, local(e.block), zero))
		fallthrough
	default:
		c = c.add(result...).when(w.count(result, size))
	}
	return c.add(result...).add(opEnd)
}

// count takes the size from the countdown, and calls the hook when that runs out.
func (w wrappers) count(block, size code) code {
	c := code(nil).op(opGlobalGet, w.countdown).add(size...).add(opF64FromU32, opF64Sub).op(opGlobalSet, w.countdown)
	return c.op(opGlobalGet, w.countdown).float(0).add(opF64Lt).when(w.callHook(hookAllocated, block, size))
}

// release calls the hook only if the agent has marked the block's slot, so nearly every free stays inside Wasm.
func (w wrappers) release(event int32, block, detail code) code {
	c := code(nil).add(block...).constant(markFactor).add(opMul).constant(32 - markBits).add(opShrU)
	return c.op(opTableGet, w.marksTable).add(opRefIsNull, opEqz).when(w.callHook(event, block, detail))
}

// growBody is memory.grow, followed by the hook if it succeeded and there is one.
func (w wrappers) growBody() code {
	ifHooked := code(nil).constant(0).op(opTableGet, w.hookTable).add(opRefIsNull, opEqz).when(w.callHook(hookGrew, local(1), local(0)))
	c := code{1, 1, typeI32}.add(local(0)...).op(opMemoryGrow, 0).op(opLocalTee, 1).constant(-1).add(opNe).when(ifHooked)
	return c.add(local(1)...).add(opEnd)
}
