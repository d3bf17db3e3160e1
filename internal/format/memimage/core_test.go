package memimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func encode(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value)
	}
	return data
}

func note(kind uint32, body []byte) []byte {
	body = append(body, make([]byte, -len(body)&3)...)
	return encode(uint32(5), uint32(len(body)), kind, []byte("CORE\x00\x00\x00\x00"), body)
}

// smallCore is of a process on arm64 with one thread, its executable, and 16 bytes of memory.
func smallCore() []byte {
	var registers [34]uint64
	registers[0], registers[31] = 7, 0x9008
	notes := slices.Concat(
		note(uint32(elf.NT_PRSTATUS), encode([32]byte{}, uint32(42), [76]byte{}, registers)),
		note(noteAuxiliary, encode([]uint64{9, 0x1800})),
		note(noteFiles, encode([]uint64{1, 4096, 0x1000, 0x2000, 3}, []byte("/bin/node (deleted)\x00"))),
	)
	const headers = 64 + 2*56
	header := elf.Header64{Type: uint16(elf.ET_CORE), Machine: uint16(elf.EM_AARCH64), Phoff: 64, Phnum: 2}
	copy(header.Ident[:], elf.ELFMAG)
	memory := elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R), Vaddr: 0x9000, Filesz: 16, Memsz: 16}
	memory.Off = uint64(headers + len(notes))
	return encode(header, elf.Prog64{Type: uint32(elf.PT_NOTE), Off: headers, Filesz: uint64(len(notes))}, memory, notes, []uint64{11, 12})
}

func TestCoreGivesMemoryFilesAndThreads(t *testing.T) {
	core, err := ParseCore(smallCore())
	if err != nil {
		t.Fatal(err)
	}
	want := []Mapping{{Range: Range{0x1000, 0x2000}, Path: "/bin/node", Offset: 3 * 4096}, {Range: Range{0x9000, 0x9010}}}
	if diff := cmp.Diff(want, core.Mappings); diff != "" || core.Executable != "/bin/node" {
		t.Errorf("the executable is %q\n%s", core.Executable, diff)
	}
	if thread := core.Threads[0]; thread.ID != 42 || core.Word(thread.StackPointer) != 12 || thread.Registers[0] != 7 {
		t.Errorf("the thread is %+v", thread)
	}
}

func TestEveryTruncationIsNamed(t *testing.T) {
	whole := smallCore()
	for length := 18; length < len(whole); length++ {
		if _, err := ParseCore(whole[:length]); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("with %d bytes: %v", length, err)
		}
	}
}

func FuzzParseCore(f *testing.F) {
	f.Add(smallCore())
	f.Fuzz(func(_ *testing.T, data []byte) {
		core, err := ParseCore(data)
		if err != nil {
			return
		}
		for _, mapping := range core.Mappings {
			core.Bytes(mapping.Start, 64)
			core.Bytes(mapping.End-1, 64)
		}
	})
}

func TestBytesAreThoseOfTheRegionsAndElseOfRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 64
		rest := bytes.Repeat([]byte{0xff}, rapid.IntRange(0, size).Draw(t, "rest"))
		image, model := &Image{Rest: bytes.NewReader(rest)}, map[int]byte{}
		for at := range rest {
			model[at] = 0xff
		}
		for at := 0; at < size; {
			at += rapid.IntRange(0, 8).Draw(t, "gap")
			data := rapid.SliceOfN(rapid.Byte(), 1, 8).Draw(t, "data")
			image.Regions = append(image.Regions, Region{uint64(at), data})
			for _, value := range data {
				model[at] = value
				at++
			}
		}
		start, length := rapid.IntRange(0, size).Draw(t, "start"), rapid.IntRange(1, 24).Draw(t, "length")
		var want []byte
		for at := start; at < start+length; at++ {
			value, exists := model[at]
			if !exists {
				want = nil
				break
			}
			want = append(want, value)
		}
		if got := image.Bytes(uint64(start), length); !bytes.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}
