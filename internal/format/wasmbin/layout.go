package wasmbin

// Layout is what a module says about its first memory. Sizes and addresses are in bytes.
type Layout struct {
	// Maximum is the declared maximum, or 0.
	Maximum int64 `json:"maximum"`
	// StackTop is where the stack starts, to grow down from. It is 0 if no stack was found.
	StackTop  int64 `json:"stackTop"`
	StackSize int64 `json:"stackSize"`
	// StackExact is unset if StackSize is inferred from the addresses that the code reads.
	StackExact bool `json:"stackExact"`
	// DataStart and DataEnd span the static data, zeroed variables included as far as they show.
	DataStart int64 `json:"dataStart"`
	DataEnd   int64 `json:"dataEnd"`
}

// stackAlignment is that of LLVM's stack pointer.
const stackAlignment = 16

// HasMemory reports whether the module defines or imports a memory.
func (m *Module) HasMemory() bool { return len(m.memories) > 0 }

// Layout works out where LLVM's linker put the stack and the static data.
func (m *Module) Layout() Layout {
	if !m.HasMemory() {
		return Layout{}
	}
	l := Layout{Maximum: m.memories[0].maximum, DataStart: m.dataStart, DataEnd: m.dataEnd}
	if m.memories[0].wide {
		return l
	}
	l.StackTop = m.stackTop()
	// Passive segments, which threads need, have no address. Then the code's own reads must tell.
	lowest, highestBelow := m.staticReads(l.StackTop)
	if l.DataEnd == 0 {
		l.DataStart, l.DataEnd = lowest, lowest
	}
	end, endKnown := m.globalValue("__data_end")
	switch {
	case endKnown:
		l.DataEnd = end
	case l.DataStart < l.StackTop:
		l.DataEnd = max(l.DataEnd, highestBelow)
	}
	switch {
	case l.StackTop == 0:
	case l.DataStart >= l.StackTop:
		l.StackSize = l.StackTop
		l.StackExact = true
	case l.DataEnd >= l.StackTop:
		l.StackTop = 0
	case endKnown:
		l.StackSize = (l.StackTop - l.DataEnd) &^ (stackAlignment - 1)
		l.StackExact = true
	default:
		l.StackSize = roundStack(l.StackTop - l.DataEnd)
		l.DataEnd = l.StackTop - l.StackSize
	}
	return l
}

// roundStack guesses a stack's size from the room below its top. People choose round sizes, and
// libc's last few variables, which are linked last, lie between the last address read and the stack.
func roundStack(room int64) int64 {
	const unseenVariables, kibibyte = 16 << 10, 1 << 10
	if room >= pageSize && room%pageSize <= unseenVariables {
		return room &^ (pageSize - 1)
	}
	return room &^ (kibibyte - 1)
}

func (m *Module) globalValue(name string) (int64, bool) {
	for _, g := range m.globals {
		if g.name == name {
			return g.value, g.known
		}
	}
	return 0, false
}

// stackTop is the initial value of the global from which most functions subtract their frame.
func (m *Module) stackTop() int64 {
	if top, known := m.globalValue("__stack_pointer"); known {
		return top
	}
	votes, best := make([]int, len(m.globals)), -1
	for i := range m.functions {
		if g := m.functions[i].frameFrom - 1; g >= 0 && g < len(votes) {
			votes[g]++
			if best < 0 || votes[g] > votes[best] {
				best = g
			}
		}
	}
	if best < 0 {
		return 0
	}
	if g := m.globals[best]; g.known && g.mutable && g.value%stackAlignment == 0 {
		return g.value
	}
	return 0
}

// staticReads returns the lowest fixed address that the code reads, and the highest below limit.
func (m *Module) staticReads(limit int64) (lowest, highestBelow int64) {
	// The linker leaves the first KiB empty, so a read there is of a null pointer.
	const firstVariable = 1024
	for i := range m.functions {
		for _, address := range m.functions[i].statics {
			if address >= firstVariable && (lowest == 0 || address < lowest) {
				lowest = address
			}
			if address < limit {
				highestBelow = max(highestBelow, address)
			}
		}
	}
	return lowest, highestBelow
}
