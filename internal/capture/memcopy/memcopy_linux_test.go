package memcopy

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&data[0]))) }

// Each page of the source is left untouched, written before the early copy, or written after it.
func TestTwoPassesCopyTheLastStateAndTouchNothing(t *testing.T) {
	const untouched, early, late, dropped = 0, 1, 2, 3
	self, err := openProcess(os.Getpid())
	must(t, err)
	defer self.close()
	t.Logf("the kernel tracks changes: %t", softDirtyWorks())
	rapid.Check(t, func(r *rapid.T) {
		fates := rapid.SliceOfN(rapid.ByteRange(untouched, dropped), 1, 3*piecePages).Draw(r, "pages")
		var memory store
		defer memory.free()
		size := int64(len(fates)) * int64(pageSize)
		source, err := memory.reserve(size, 0, size)
		must(r, err)
		_ = unix.Madvise(source, unix.MADV_NOHUGEPAGE)
		each := func(do func(page []byte, fate byte)) {
			for i, fate := range fates {
				do(source[uint64(i)*pageSize:][:pageSize], fate)
			}
		}
		each(func(page []byte, fate byte) {
			if fate != untouched {
				page[1] = early
			}
		})
		regions := []memimage.Region{{Start: addressOf(source), Data: make([]byte, size)}}
		stop := trackChanges(self.pid)
		if stop != nil {
			defer stop()
		}
		must(r, self.copy(t.Context(), pass{regions: regions, running: true}))
		each(func(page []byte, fate byte) {
			switch fate {
			case late:
				page[1] = late
			case dropped:
				must(r, unix.Madvise(page, unix.MADV_DONTNEED))
			}
		})
		must(r, self.copy(t.Context(), pass{regions: regions, changedOnly: stop != nil}))
		live := self.live([]memimage.Mapping{{Range: memimage.Range{Start: regions[0].Start, End: regions[0].End()}}})
		readLive := live.Bytes(regions[0].Start, int(size))

		states := make([]byte, len(fates)*pageStateSize)
		must(r, self.states(states, addressOf(source)))
		for i, fate := range fates {
			if touched := stateAt(states, uint64(i)).touched(); touched != (fate == early || fate == late) {
				r.Fatalf("page %d, of fate %d: touched is %t", i, fate, touched)
			}
		}
		if !bytes.Equal(regions[0].Data, source) || !bytes.Equal(readLive, source) {
			r.Fatal("the copy differs")
		}
	})
}

func TestSpilledCopyKeepsItsBytesInANamelessPrivateFile(t *testing.T) {
	var memory store
	defer memory.free()
	const size = spillStep + 8<<20
	block, err := memory.reserve(size, size, size)
	must(t, err)
	if _, err := memory.reserve(1, 1, size); err == nil {
		t.Error("a copy may outgrow its room")
	}
	want := bytes.Repeat([]byte("abc"), size/3)
	copy(block, want)
	t.Setenv("TMPDIR", "/dev/shm")
	must(t, memory.spill())
	if !bytes.Equal(block, want) || memory.size != 0 {
		t.Errorf("the bytes differ, or %d are still in memory", memory.size)
	}
	space, err := (&process{pid: os.Getpid()}).addressSpace()
	must(t, err)
	mapping, _ := (&memimage.Image{Mappings: space.readable}).MappingAt(addressOf(block))
	if !strings.HasSuffix(mapping.Path, "(deleted)") || strings.HasPrefix(mapping.Path, "/dev/shm") {
		t.Errorf("the copy is in %q", mapping.Path)
	}
	file, err := createOnDisk([]string{"/var/tmp"}, 1)
	must(t, err)
	defer file.Close()
	if info, _ := file.Stat(); info.Mode() != 0o600 {
		t.Errorf("the file has the mode %s", info.Mode())
	}
}

func TestParseMaps(t *testing.T) {
	space := parseMaps(`4000-5000 r-xp 00001000 fe:00 12                         /opt/my node/node (deleted)
10000-20000 ---p 00000000 00:00 0 
20000-30000 rwxp 00000000 00:00 0 
`)
	code := memimage.Range{Start: 0x20000, End: 0x30000}
	want := addressSpace{generated: []memimage.Range{code}, readable: []memimage.Mapping{
		{Range: memimage.Range{Start: 0x4000, End: 0x5000}, Offset: 0x1000, Path: "/opt/my node/node (deleted)"}, {Range: code},
	}}
	if diff := cmp.Diff(want, space, cmp.AllowUnexported(want)); diff != "" {
		t.Error(diff)
	}
}

func TestMappingThatIsListedAgainReplacesWhatItCovers(t *testing.T) {
	space := parseMaps(`1000-3000 rw-p 00000000 00:00 0
3000-4000 r--p 00000000 00:00 0
4000-5000 rw-p 00000000 00:00 0
2000-6000 rw-p 00000000 00:00 0
2000-7000 rw-p 00000000 00:00 0
`)
	want := []memimage.Mapping{{Range: memimage.Range{Start: 0x1000, End: 0x2000}}, {Range: memimage.Range{Start: 0x2000, End: 0x7000}}}
	if diff := cmp.Diff(want, space.readable); diff != "" {
		t.Error(diff)
	}
}

func TestDumpThatDoesNotAddUpIsRefused(t *testing.T) {
	for _, d := range []dump{
		{},
		{Ranges: [][2]uint64{{8192, 4096}}, Copied: []int64{1}},
		{Ranges: [][2]uint64{{4096, 12288}, {8192, 16384}}, Copied: []int64{1, 1}},
		{Ranges: [][2]uint64{{0, 1 << 40}}, Copied: []int64{1}},
	} {
		if _, _, err := d.check(); err == nil {
			t.Errorf("%+v passes", d)
		}
	}
}
