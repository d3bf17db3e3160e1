package outfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// formats says what a file's ending promises. Any other ending promises nothing, and suits every result.
var formats = map[string]string{
	".pb":           "a pprof profile",
	".pprof":        "a pprof profile",
	".jsonl":        "a recording",
	".ndjson":       "a recording",
	".html":         "an HTML page",
	".htm":          "an HTML page",
	".heapsnapshot": "a heap snapshot",
	".heaptimeline": "a heap timeline",
	".heapprofile":  "a sampling profile of V8's",
	".cpuprofile":   "a CPU profile",
	".json":         "one JSON document",
	".txt":          "text",
	".md":           "text",
	".csv":          "a table",
	".svg":          "a picture",
	".png":          "a picture",
	".pdf":          "a PDF document",
}

// jsonEndings are those of the formats that are one JSON document, and so may also be called .json.
var jsonEndings = []string{".heapsnapshot", ".heaptimeline"}

// A NameError is a name that promises another format than the one to be written.
type NameError struct{ error }

// checkName refuses a path whose ending belies the result's format, which is that of the default name.
func checkName(path, fallback string) error {
	ending, gzipped := endingOf(path)
	wanted, wantedGzipped := endingOf(fallback)
	promised, written := formats[ending], formats[wanted]
	isJSON := ending == ".json" && slices.Contains(jsonEndings, wanted)
	switch {
	case written == "":
		return nil
	case gzipped && !wantedGzipped:
		promised = "a gzipped file"
	case promised == "", promised == written, isJSON:
		return nil
	}
	remedy := "give a name such as " + fallback
	switch promised {
	case formats[".html"]:
		remedy += ", and make the page with heapspy report FILE --html " + path
	case formats[".json"]:
		remedy += ", or use --json > " + path
	}
	return NameError{fmt.Errorf("cannot write %s: that is the name of %s, and the result is %s; %s", path, promised, written, remedy)}
}

func endingOf(path string) (ending string, gzipped bool) {
	plain, gzipped := strings.CutSuffix(strings.ToLower(path), ".gz")
	return filepath.Ext(plain), gzipped
}

// numbered turns heap.pb.gz into heap-2.pb.gz.
func numbered(path string, n int) string {
	dir, name := filepath.Split(path)
	stem, _, _ := strings.Cut(name, ".")
	return fmt.Sprintf("%s%s-%d%s", dir, stem, n, name[len(stem):])
}

// firstFree numbers a path from 2 up, until no file has that name.
func firstFree(path string) string {
	free := path
	for n := 2; exists(free); n++ {
		free = numbered(path, n)
	}
	return free
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
