package memimage

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A Core is the memory of a process, from an ELF core file that the kernel or gcore wrote.
type Core struct {
	Image
	// Executable is the path that the program had on its own machine.
	Executable string

	files []*mappedFile
}

// IsCore reports whether a file that starts with these bytes is an ELF core file.
func IsCore(start []byte) bool {
	const typeAt = 16
	isELF := len(start) >= typeAt+2 && bytes.HasPrefix(start, []byte(elf.ELFMAG))
	return isELF && elf.Type(binary.LittleEndian.Uint16(start[typeAt:])) == elf.ET_CORE
}

// OpenCore maps a core file into memory. Its bytes are valid until Close.
func OpenCore(source *os.File) (*Core, error) {
	file, err := mapFile(source)
	if err != nil {
		return nil, err
	}
	core, err := ParseCore(file.data)
	if err != nil {
		file.close()
		return nil, err
	}
	core.files = append(core.files, file)
	core.Release = file.release
	return core, nil
}

// Close unmaps the core and what AddBinary added.
func (c *Core) Close() {
	for _, file := range c.files {
		file.close()
	}
	*c = Core{}
}

// ParseCore reads a core file that is in memory, and keeps slices of it.
func ParseCore(data []byte) (*Core, error) {
	segments, machine, err := readSegments(data)
	if err != nil {
		return nil, err
	}
	core := &Core{Image: Image{Frozen: true}}
	var found notes
	for _, segment := range segments {
		contents := data[segment.Off:][:segment.Filesz]
		switch elf.ProgType(segment.Type) {
		case elf.PT_NOTE:
			found.read(contents, machine)
		case elf.PT_LOAD:
			core.addSegment(segment, contents)
		}
	}
	core.Threads = found.threads
	core.addFiles(found.files)
	slices.SortFunc(core.Regions, byStart)
	program, _ := core.MappingAt(found.entry)
	core.Executable = program.Path
	return core, nil
}

func byStart(a, b Region) int { return cmp.Compare(a.Start, b.Start) }

// readSegments does without debug/elf's reader, which cannot tell a file that is cut short from one that is malformed.
func readSegments(data []byte) ([]elf.Prog64, elf.Machine, error) {
	if !IsCore(data) {
		return nil, 0, errors.New("not a core file")
	}
	var header elf.Header64
	if _, err := binary.Decode(data, binary.LittleEndian, &header); err != nil {
		return nil, 0, errTruncated(data, uint64(binary.Size(header)))
	}
	machine := elf.Machine(header.Machine)
	if machine != elf.EM_X86_64 && machine != elf.EM_AARCH64 {
		return nil, 0, fmt.Errorf("the core is of a process on %v, and heapspy reads only those of amd64 and arm64", machine)
	}
	segments := make([]elf.Prog64, header.Phnum)
	if _, err := binary.Decode(data[min(header.Phoff, uint64(len(data))):], binary.LittleEndian, segments); err != nil {
		return nil, 0, errTruncated(data, header.Phoff+uint64(binary.Size(segments)))
	}
	var needed uint64
	for _, segment := range segments {
		if segment.Off+segment.Filesz < segment.Off || segment.Vaddr+max(segment.Memsz, segment.Filesz) < segment.Vaddr {
			return nil, 0, errors.New("the core is damaged: a segment has an impossible size")
		}
		needed = max(needed, segment.Off+segment.Filesz)
	}
	if needed > uint64(len(data)) {
		return nil, 0, errTruncated(data, needed)
	}
	return segments, machine, nil
}

func errTruncated(data []byte, needed uint64) error {
	return fmt.Errorf("the core is truncated: it has %d bytes of at least %d. "+
		"Raise the limit on its size (ulimit -c unlimited), and check that the disk has room", len(data), needed)
}

func (c *Core) addSegment(segment elf.Prog64, contents []byte) {
	if elf.ProgFlag(segment.Flags)&elf.PF_R == 0 {
		return
	}
	isCode := elf.ProgFlag(segment.Flags)&elf.PF_X != 0
	c.Mappings = append(c.Mappings, Mapping{Range: Range{segment.Vaddr, segment.Vaddr + segment.Memsz}, IsCode: isCode})
	if len(contents) > 0 {
		c.Regions = append(c.Regions, Region{segment.Vaddr, contents})
	}
}

// addFiles names the mappings of files. gcore writes no segment for those that it leaves out.
func (c *Core) addFiles(files []Mapping) {
	c.Mappings = slices.Concat(files, c.Mappings)
	slices.SortStableFunc(c.Mappings, func(a, b Mapping) int { return cmp.Compare(a.Start, b.Start) })
	c.Mappings = slices.CompactFunc(c.Mappings, func(a, b Mapping) bool { return a.Start == b.Start })
}

// ErrWrongBinary means that a file is not the one that the process had mapped.
var ErrWrongBinary = errors.New("it is not the build that made this core")

// AddBinary checks that the file at path is the one that the process had mapped under the name mapped, and adds its
// constant data, which a core leaves out. It returns the file's contents.
func (c *Core) AddBinary(mapped, path string) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	file, err := mapFile(source)
	if err != nil {
		return nil, err
	}
	var added []Region
	for _, mapping := range c.Mappings {
		if mapping.Path != mapped {
			continue
		}
		held := c.Held(mapping.Start)
		if mapping.Offset == 0 && !sameHeader(held, file.data) {
			file.close()
			return nil, ErrWrongBinary
		}
		length := mapping.End - mapping.Start
		contents := file.data[min(mapping.Offset, uint64(len(file.data))):]
		contents = contents[:min(length, uint64(len(contents)))]
		if len(held) < len(contents) {
			added = append(added, Region{mapping.Start + uint64(len(held)), contents[len(held):]})
		}
	}
	c.files = append(c.files, file)
	c.Regions = append(c.Regions, added...)
	slices.SortFunc(c.Regions, byStart)
	return file.data, nil
}

// sameHeader compares the first page of a binary, which a core keeps because it has the segments' sizes and the build id.
// The fields about sections are passed over, since strip changes them.
func sameHeader(held, file []byte) bool {
	const fileHeader, page = 64, 4096
	length := min(len(held), page)
	if length <= fileHeader {
		return true
	}
	return len(file) >= length && bytes.Equal(held[fileHeader:length], file[fileHeader:length])
}

// notes is what a core says about the process, besides its memory.
type notes struct {
	threads []Thread
	files   []Mapping
	entry   uint64 // an address in the executable
}

const (
	noteAuxiliary = 6
	noteFiles     = 0x46494c45
)

func (n *notes) read(data []byte, machine elf.Machine) {
	const headerSize = 12
	padded := func(size uint32) uint64 { return (uint64(size) + 3) &^ 3 }
	for len(data) >= headerSize {
		nameSize := padded(binary.LittleEndian.Uint32(data))
		bodySize := padded(binary.LittleEndian.Uint32(data[4:]))
		kind := elf.NType(binary.LittleEndian.Uint32(data[8:]))
		data = data[headerSize:]
		if nameSize+bodySize > uint64(len(data)) {
			return
		}
		body := data[nameSize:][:bodySize]
		switch kind {
		case elf.NT_PRSTATUS:
			n.readThread(body, machine)
		case noteAuxiliary:
			n.readEntry(words(body))
		case noteFiles:
			n.readFiles(body)
		}
		data = data[nameSize+bodySize:]
	}
}

// readThread reads the kernel's elf_prstatus.
func (n *notes) readThread(body []byte, machine elf.Machine) {
	const idAt, registersAt = 32, 112
	stackPointer := 19 // in user_regs_struct; the general registers come before it
	if machine == elf.EM_AARCH64 {
		stackPointer = 31
	}
	registers := words(body[min(registersAt, len(body)):])
	if len(registers) > stackPointer {
		id := int(binary.LittleEndian.Uint32(body[idAt:]))
		n.threads = append(n.threads, Thread{ID: id, StackPointer: registers[stackPointer], Registers: registers[:stackPointer]})
	}
}

func (n *notes) readEntry(pairs []uint64) {
	const atEntry = 9
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		if pairs[0] == atEntry {
			n.entry = pairs[1]
		}
	}
}

// readFiles reads a count and a page size, then a start, an end and a page number for each mapping, and then their paths.
func (n *notes) readFiles(body []byte) {
	const headerWords, rowWords = 2, 3
	table := words(body)
	if len(table) < headerWords || table[0] > uint64(len(table)-headerWords)/rowWords {
		return
	}
	count, pageSize := int(table[0]), table[1]
	paths := strings.Split(string(body[8*(headerWords+rowWords*count):]), "\x00")
	for i, path := range paths[:min(count, len(paths))] {
		row := table[headerWords+rowWords*i:]
		path = strings.TrimSuffix(path, " (deleted)")
		n.files = append(n.files, Mapping{Range: Range{row[0], row[1]}, Path: path, Offset: row[2] * pageSize})
	}
}

func words(data []byte) []uint64 {
	values := make([]uint64, len(data)/8)
	for i := range values {
		values[i] = binary.LittleEndian.Uint64(data[8*i:])
	}
	return values
}
