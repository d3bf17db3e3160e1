package load

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

var examples = map[Kind]string{
	HeapProfile: `{"id":1,"result":{"profile":{"head":{"callFrame":{"functionName":"é😀"}}}}}`,
	Snapshot:    `{"snapshot":{"meta":{},"trace_function_count":0}}`,
	Timeline:    "{\r\n  \"snapshot\": {\r\n    \"trace_function_count\": 12\r\n  }\r\n}",
	Recording:   `{"heapspy":"recording"}` + "\n",
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

func TestContentAndKindSurviveHowAFileIsSaved(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		kind := rapid.SampledFrom([]Kind{HeapProfile, Snapshot, Timeline, Recording}).Draw(rt, "kind")
		want := examples[kind] + strings.Repeat(" ", rapid.IntRange(0, 2*headSize).Draw(rt, "padding"))
		saved := want
		switch encoding := rapid.IntRange(0, 3).Draw(rt, "encoding"); encoding {
		case 1:
			saved = "\ufeff" + saved
		case 2, 3:
			saved, _ = unicode.UTF16(encoding == 2, unicode.UseBOM).NewEncoder().String(saved)
		}
		for range rapid.IntRange(0, 2).Draw(rt, "gzips") {
			saved = gzipped(saved)
		}
		file, err := Open(testkit.WriteFile(t, dir, "misnamed.pb.gz", saved))
		if err != nil {
			rt.Fatal(err)
		}
		defer file.Close()
		if got, err := io.ReadAll(file); err != nil || string(got) != want || file.Kind != kind {
			rt.Fatalf("read a %s as %.80q: %v", file.Kind, got, err)
		}
	})
}

func TestGzipBombIsRefused(t *testing.T) {
	file, err := Open(testkit.WriteFile(t, t.TempDir(), "bomb", gzipped(examples[Snapshot])+strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 1000)))
	testkit.Must(t, err)
	defer file.Close()
	if read, err := io.Copy(io.Discard, file); err == nil || read > 2*bombFloor {
		t.Errorf("read %d bytes: %v", read, err)
	}
}

func FuzzKindOf(f *testing.F) {
	for _, example := range examples {
		f.Add([]byte(example))
	}
	f.Add([]byte("\x0a\x04\x08\x01\x10\x02"))
	f.Fuzz(func(t *testing.T, head []byte) {
		if kind, err := kindOf(head); (kind == "") == (err == nil) {
			t.Errorf("got %q and %v", kind, err)
		}
	})
}
