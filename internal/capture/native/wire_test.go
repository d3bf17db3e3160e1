package native

import (
	"encoding/binary"
	"slices"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

func encodeRecord(kind uint32, fields ...any) []byte {
	var body []byte
	for _, field := range fields {
		body, _ = binary.Append(body, binary.LittleEndian, field)
	}
	body = append(body, make([]byte, -len(body)&(wordSize-1))...)
	header, _ := binary.Append(nil, binary.LittleEndian, []uint32{uint32(len(body) / wordSize), kind})
	return append(header, body...)
}

func TestRecordsDecodeWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := jsFunction{rapid.String().Draw(t, "name"), rapid.String().Draw(t, "url"), rapid.IntRange(-1, 1<<30).Draw(t, "line"), 7}
		stack := rapid.SliceOf(rapid.Uint64()).Draw(t, "stack")
		name, url := utf16.Encode([]rune(want.name)), utf16.Encode([]rune(want.url))
		function := encodeRecord(recordFunction, []int32{int32(want.line), 7, int32(len(name)), int32(len(url))}, name, url)
		records, err := decodeRecords(slices.Concat(function, encodeRecord(recordStack, stack)))
		if err != nil || len(records) != 2 || records[0].function != want || !slices.Equal(records[1].stack, stack) {
			t.Fatalf("got %+v, %v", records, err)
		}
		if _, err := decodeRecords(function[:rapid.IntRange(1, len(function)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("part of a record was taken for a whole one")
		}
	})
}
