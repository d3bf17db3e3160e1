package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

const kindsTaken = "heapspy reads pprof files, .heapprofile, .heapsnapshot, .heaptimeline, core files of Node and its own .jsonl recordings"

var hasTraces = regexp.MustCompile(`"trace_function_count"\s*:\s*[1-9]`)

// kindOf tells a file's kind from its first bytes.
func kindOf(head []byte) (Kind, error) {
	text := bytes.TrimSpace(head)
	switch {
	case len(text) == 0:
		return "", errors.New("the file is empty; capture it again")
	case memimage.IsCore(head):
		return Core, nil
	case text[0] == '{' && !isProtobuf(head):
		return kindOfJSON(text)
	case isProtobuf(head):
		return Pprof, nil
	}
	return "", errors.New("not a file that heapspy knows; " + kindsTaken)
}

// isProtobuf looks for the tag of a field of profile.proto, followed by bytes that no text has.
func isProtobuf(head []byte) bool {
	const lastField, varint, delimited, looked = 15, 0, 2, 32
	field, wireType := head[0]>>3, head[0]&7
	isField := field >= 1 && field <= lastField
	isBinary := bytes.ContainsFunc(head[:min(len(head), looked)], func(r rune) bool { return r < '\t' })
	return isField && isBinary && slices.Contains([]byte{varint, delimited}, wireType)
}

// kindOfJSON goes by the first telling key, at any depth: that sees through a protocol reply, and
// through keys that an editor has sorted.
func kindOfJSON(head []byte) (Kind, error) {
	decoder := json.NewDecoder(bytes.NewReader(head))
	for {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		switch token {
		case "heapspy":
			// A package.json may have it too.
			if bytes.Contains(head, []byte(`"recording"`)) {
				return Recording, nil
			}
		case "head", "selfSize", "ordinal":
			return HeapProfile, nil
		case "snapshot", "edges", "node_fields", "strings":
			if bytes.Contains(head, []byte(`"warnings"`)) && bytes.Contains(head, []byte(`"classes"`)) {
				return "", errOwnJSON
			}
			if hasTraces.Match(head) {
				return Timeline, nil
			}
			return Snapshot, nil
		case "hitCount", "timeDeltas":
			return "", errors.New("this is a CPU profile; " + kindsTaken)
		case "warnings":
			return "", errOwnJSON
		}
	}
	if len(head) < headSize/2 && !json.Valid(head) {
		return "", errors.New("the JSON is truncated or damaged; copy or capture the file again")
	}
	return "", errors.New("JSON of a kind that heapspy does not know; " + kindsTaken)
}

var errOwnJSON = errors.New("this is the output of --json; give the file that the same command saved")
