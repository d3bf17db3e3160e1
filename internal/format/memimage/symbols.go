package memimage

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Constants returns the exported 32-bit variables of an ELF file that wanted accepts by name, as they are before it runs.
func Constants(file io.ReaderAt, wanted func(name string) bool) (map[string]int32, error) {
	program, err := elf.NewFile(file)
	if err != nil {
		return nil, fmt.Errorf("not a Linux executable or library: %w", err)
	}
	symbols, err := program.DynamicSymbols()
	if err != nil && !errors.Is(err, elf.ErrNoSymbols) {
		return nil, fmt.Errorf("cannot read the symbols: %w", err)
	}
	values := map[string]int32{}
	for _, symbol := range symbols {
		if symbol.Section == elf.SHN_UNDEF || !wanted(symbol.Name) {
			continue
		}
		values[symbol.Name], err = initialValue(program, symbol.Value)
		if err != nil {
			return nil, fmt.Errorf("cannot read the symbol %s: %w", symbol.Name, err)
		}
	}
	return values, nil
}

// initialValue is 0 for an address that the file has no bytes for, which is where the linker puts zeros.
func initialValue(program *elf.File, address uint64) (int32, error) {
	var value [4]byte
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_LOAD && address-segment.Vaddr < segment.Filesz {
			_, err := segment.ReadAt(value[:], int64(address-segment.Vaddr))
			return int32(binary.LittleEndian.Uint32(value[:])), err
		}
	}
	return 0, nil
}
