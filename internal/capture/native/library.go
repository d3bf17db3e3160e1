package native

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"io"
	"path"
	"slices"
	"sync"
)

// library is a file of code that a process has mapped.
type library struct {
	path string
	// isNode is set for the binary or the shared library that has Node and V8 in it.
	isNode bool
	// file is nil if heapspy cannot open the very file that was mapped.
	file io.ReaderAt

	parse     sync.Once
	elf       *elf.File
	functions []elf.Symbol
	dwarf     *dwarf.Data
	// starts has the first line at each address, for the units of dwarf that have been read.
	starts map[dwarf.Offset]map[uint64]sourceLine
}

type sourceLine struct {
	file string
	line int
}

// lookUp finds the function at an offset in the file. What the file does not say is left empty.
func (l *library) lookUp(offset uint64) (name string, at sourceLine) {
	l.parse.Do(l.readSymbols)
	address, mapped := l.addressOf(offset)
	if !mapped {
		return "", at
	}
	i, exact := slices.BinarySearchFunc(l.functions, address, func(s elf.Symbol, a uint64) int { return cmp.Compare(s.Value, a) })
	if !exact {
		i--
	}
	// In a stripped file, the nearest symbol is mostly some other function's.
	inside := i >= 0 && address < l.functions[i].Value+l.functions[i].Size
	if exact || inside {
		name = l.functions[i].Name
		address = l.functions[i].Value
	}
	return name, l.lineAt(address)
}

func (l *library) readSymbols() {
	if l.file == nil {
		return
	}
	parsed, err := elf.NewFile(l.file)
	if err != nil {
		return
	}
	l.elf = parsed
	symbols, err := parsed.Symbols()
	if err != nil {
		symbols, _ = parsed.DynamicSymbols() // Without either, functions go by their offsets.
	}
	l.functions = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Value == 0 })
	// Of a function's several names, the shortest is the public one.
	slices.SortFunc(l.functions, func(a, b elf.Symbol) int {
		if a.Value != b.Value {
			return cmp.Compare(a.Value, b.Value)
		}
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	l.dwarf, _ = parsed.DWARF() // Most files have none.
	l.starts = map[dwarf.Offset]map[uint64]sourceLine{}
}

// addressOf turns an offset in the file into the address that its symbols use.
func (l *library) addressOf(offset uint64) (address uint64, mapped bool) {
	if l.elf == nil {
		return 0, false
	}
	for _, segment := range l.elf.Progs {
		if segment.Type == elf.PT_LOAD && offset-segment.Off < segment.Filesz {
			return segment.Vaddr + offset - segment.Off, true
		}
	}
	return 0, false
}

func (l *library) lineAt(address uint64) sourceLine {
	if l.dwarf == nil {
		return sourceLine{}
	}
	unit, err := l.dwarf.Reader().SeekPC(address)
	if err != nil {
		return sourceLine{}
	}
	if l.starts[unit.Offset] == nil {
		l.starts[unit.Offset] = l.readLines(unit)
	}
	return l.starts[unit.Offset][address]
}

// readLines keeps the first line at each address. Later ones at a function's start are of code that was inlined there.
func (l *library) readLines(unit *dwarf.Entry) map[uint64]sourceLine {
	starts := map[uint64]sourceLine{}
	lines, err := l.dwarf.LineReader(unit)
	if err != nil || lines == nil {
		return starts
	}
	var entry dwarf.LineEntry
	for lines.Next(&entry) == nil {
		_, seen := starts[entry.Address]
		isLine := entry.IsStmt && !entry.EndSequence && entry.File != nil
		if isLine && !seen {
			starts[entry.Address] = sourceLine{absolute(entry.File.Name, unit), entry.Line}
		}
	}
	return starts
}

func absolute(file string, unit *dwarf.Entry) string {
	if path.IsAbs(file) {
		return file
	}
	compiledIn, _ := unit.Val(dwarf.AttrCompDir).(string)
	return path.Join(compiledIn, file)
}
