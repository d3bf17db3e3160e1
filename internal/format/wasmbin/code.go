package wasmbin

import "sort"

// The codes of the types and instructions that this package looks for or writes.
const (
	typeEmpty     = 0x40
	typeFunc      = 0x60
	typeRefNull   = 0x63
	typeRef       = 0x64
	typeExternref = 0x6f
	typeFuncref   = 0x70
	typeF64       = 0x7c
	typeI32       = 0x7f

	opIf           = 0x04
	opEnd          = 0x0b
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opReturnCall   = 0x12
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opLoad         = 0x28
	opLastLoad     = 0x35
	opLastStore    = 0x3e
	opMemoryGrow   = 0x40
	opConst        = 0x41
	opF64Const     = 0x44
	opEqz          = 0x45
	opNe           = 0x47
	opF64Lt        = 0x63
	opAdd          = 0x6a
	opSub          = 0x6b
	opMul          = 0x6c
	opOr           = 0x72
	opShrU         = 0x76
	opI64Ctz       = 0x7a
	opI64Mul       = 0x7e
	opF64Sub       = 0xa1
	opF64FromU32   = 0xb8
	opRefIsNull    = 0xd1
)

// instruction is an opcode, or the prefix of one, with its first index, its constant or its offset.
type instruction struct {
	op    byte
	value int64
}

func (i instruction) is(op byte, value int) bool { return i.op == op && i.value == int64(value) }

// instruction decodes all of WebAssembly 3.0, threads, wide arithmetic and the legacy exceptions.
func (r *reader) instruction() instruction {
	i := instruction{op: r.byte()}
	switch op := i.op; {
	case op >= 0x20 && op <= 0x26, op >= 0x07 && op <= 0x09, op == 0x0c, op == 0x0d, op == 0x10, op == 0x12,
		op == 0x14, op == 0x15, op == 0x18, op == 0x3f, op == 0x40, op == 0xd2, op == 0xd5, op == 0xd6:
		i.value = int64(r.index())
	case op >= 0x45 && op <= 0xc4, op <= 0x01, op == 0x05, op == 0x0a, op == 0x0b, op == 0x0f,
		op >= 0x19 && op <= 0x1b, op == 0xd1, op == 0xd3, op == 0xd4:
	case op == 0x41, op == 0x42:
		i.value = r.int()
	case op >= 0x28 && op <= 0x3e:
		i.value = r.memoryOffset()
	case op >= 0x02 && op <= 0x04, op == 0x06:
		r.blockType()
	case op == 0x0e: // br_table
		r.each(func() { r.uint() })
		r.uint()
	case op == 0x11, op == 0x13: // call_indirect, return_call_indirect
		r.skipIndexes(2)
	case op == 0x1c: // select with a type
		r.each(func() { r.valueType() })
	case op == 0x1f: // try_table
		r.blockType()
		r.each(r.catchClause)
	case op == 0x43:
		r.bytes(4)
	case op == 0x44:
		r.bytes(8)
	case op == 0xd0: // ref.null
		r.heapType()
	case op == 0xfb:
		r.gcInstruction(r.uint())
	case op == 0xfc:
		r.bulkInstruction(r.uint())
	case op == 0xfd:
		r.vectorInstruction(r.uint())
	case op == 0xfe:
		r.atomicInstruction(r.uint())
	default:
		r.unknown("instruction", uint64(op))
	}
	return i
}

func (r *reader) skipIndexes(n byte) {
	for range n {
		r.uint()
	}
}

func (r *reader) memoryOffset() int64 {
	const namesMemory = 0x40
	if r.uint()&namesMemory != 0 {
		r.uint()
	}
	return int64(r.uint())
}

func (r *reader) catchClause() {
	switch kind := r.byte(); kind {
	case 0, 1:
		r.skipIndexes(2)
	case 2, 3:
		r.skipIndexes(1)
	default:
		r.unknown("catch clause", uint64(kind))
	}
}

// These give the number of indexes that follow each prefixed opcode.
var (
	gcIndexes   = [...]byte{1, 1, 2, 2, 2, 2, 1, 1, 2, 2, 2, 1, 1, 1, 1, 0, 1, 2, 2, 2, 30: 0}
	bulkIndexes = [...]byte{8: 2, 1, 2, 1, 2, 1, 2, 1, 1, 1, 22: 0}
)

func (r *reader) gcInstruction(op uint64) {
	switch {
	case op >= 20 && op <= 23: // ref.test, ref.cast
		r.heapType()
	case op == 24, op == 25: // br_on_cast, br_on_cast_fail
		r.skipIndexes(2)
		r.heapType()
		r.heapType()
	case op < uint64(len(gcIndexes)):
		r.skipIndexes(gcIndexes[op])
	default:
		r.unknown("instruction 0xfb", op)
	}
}

func (r *reader) bulkInstruction(op uint64) {
	if op >= uint64(len(bulkIndexes)) || op == 18 {
		r.unknown("instruction 0xfc", op)
		return
	}
	r.skipIndexes(bulkIndexes[op])
}

func (r *reader) vectorInstruction(op uint64) {
	switch {
	case op <= 11, op == 92, op == 93: // loads and stores
		r.memoryOffset()
	case op == 12, op == 13: // v128.const, shuffle
		r.bytes(16)
	case op >= 21 && op <= 34: // one lane
		r.byte()
	case op >= 84 && op <= 91: // loads and stores of one lane
		r.memoryOffset()
		r.byte()
	case op > 0x113:
		r.unknown("instruction 0xfd", op)
	}
}

func (r *reader) atomicInstruction(op uint64) {
	switch {
	case op == 3: // fence
		r.byte()
	case op < 3, op >= 0x10 && op <= 0x4e:
		r.memoryOffset()
	default:
		r.unknown("instruction 0xfe", op)
	}
}

// constant reads a constant expression, and gives its value if it is one i32.const.
func (r *reader) constant() (value int64, known bool) {
	for n := 0; r.err == nil; n++ {
		i := r.instruction()
		if i.op == opEnd {
			return value, known
		}
		value = int64(uint32(i.value))
		known = n == 0 && i.op == opConst
	}
	return 0, false
}

// scan calls visit with each instruction of a function, and the offsets at which it starts and ends.
func (m *Module) scan(f *function, visit func(i instruction, start, end int)) error {
	r := &reader{data: m.data[:f.end], at: f.start}
	r.each(func() {
		r.uint()
		r.valueType()
	})
	for r.more() {
		start := r.at
		visit(r.instruction(), start, r.at)
	}
	return r.err
}

// IsInstruction reports whether an instruction, or a function, starts at an offset of the module.
func (m *Module) IsInstruction(offset int) bool {
	own := m.functions[m.imported:]
	at := sort.Search(len(own), func(i int) bool { return own[i].end > offset })
	if at == len(own) {
		return false
	}
	const longestSize = 5
	f := &own[at]
	found := offset <= f.start && offset >= f.start-longestSize
	err := m.scan(f, func(_ instruction, start, _ int) { found = found || start == offset })
	return found || err != nil
}
