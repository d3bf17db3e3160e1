package sourcemap

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// maxSegments keeps a decoded map under 1 GB. Real maps hold about 60,000 a megabyte.
const maxSegments = 32 << 20

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

var digitValues = func() (values [256]int8) {
	for c := range values {
		values[c] = int8(strings.IndexByte(base64Digits, byte(c)))
	}
	return values
}()

// The fields of a segment, in their order.
const (
	generatedColumn = iota
	sourceIndex
	originalLine
	originalColumn
	nameIndex
	fieldCount
)

// addMappings must run before doc's sources and names are added to m.
func (m *Map) addMappings(doc *document, offset Position) error {
	text, first := *doc.Mappings, len(m.Segments)
	m.Segments = slices.Grow(m.Segments, min(strings.Count(text, ",")+strings.Count(text, ";")+1, len(text)/4, maxSegments))
	limits := [fieldCount]int64{generatedColumn: math.MaxInt32, originalLine: math.MaxInt32, originalColumn: math.MaxInt32}
	limits[sourceIndex] = int64(len(doc.Sources)) - 1
	limits[nameIndex] = int64(len(doc.Names)) - 1
	var fields [fieldCount]int64
	line := int64(-1)
	for group := range strings.SplitSeq(text, ";") {
		line++
		if group == "" {
			continue
		}
		fields[generatedColumn] = 0
		for encoded := range strings.SplitSeq(group, ",") {
			count, err := advance(&fields, &limits, encoded)
			if err != nil {
				return fmt.Errorf("mappings, for line %d: %w", line+1, err)
			}
			generated, ok := shift(offset, line, fields[generatedColumn])
			if !ok || len(m.Segments) == maxSegments {
				return errors.New("mappings is too large")
			}
			segment := Segment{Generated: generated, Source: -1, Name: -1}
			if count > sourceIndex {
				segment.Source = int32(len(m.Sources)) + int32(fields[sourceIndex])
				segment.Original = Position{int32(fields[originalLine]), int32(fields[originalColumn])}
			}
			if count > nameIndex {
				segment.Name = int32(len(m.Names)) + int32(fields[nameIndex])
			}
			m.Segments = append(m.Segments, segment)
		}
	}
	// The standard lets a line's segments come in any order.
	byPosition := func(a, b Segment) int { return a.Generated.compare(b.Generated) }
	if added := m.Segments[first:]; !slices.IsSortedFunc(added, byPosition) {
		slices.SortStableFunc(added, byPosition)
	}
	return nil
}

// advance adds one segment's differences to fields, and tells how many it has.
func advance(fields, limits *[fieldCount]int64, encoded string) (count int, err error) {
	for ; encoded != "" && count < fieldCount; count++ {
		var delta int64
		delta, encoded, err = readVLQ(encoded)
		if err != nil {
			return 0, err
		}
		fields[count] += delta
		if fields[count] < 0 || fields[count] > limits[count] {
			return 0, fmt.Errorf("field %d of a segment is out of range", count+1)
		}
	}
	isWhole := count == 1 || count >= nameIndex
	if encoded != "" || !isWhole {
		return 0, errors.New("a segment does not have 1, 4 or 5 fields")
	}
	return count, nil
}

func readVLQ(text string) (value int64, rest string, err error) {
	const more, payload, payloadBits, longestShift = 32, 31, 5, 35
	for i := range len(text) {
		digit := int64(digitValues[text[i]])
		if digit < 0 {
			return 0, "", fmt.Errorf("%q is not a base64 digit", text[i])
		}
		// Any number of zero digits may follow, so the shift is capped instead of refused.
		value |= (digit & payload) << min(payloadBits*i, longestShift)
		if value > math.MaxUint32 {
			return 0, "", errors.New("a number exceeds 32 bits")
		}
		if digit&more == 0 {
			if value&1 != 0 {
				return -(value >> 1), text[i+1:], nil
			}
			return value >> 1, text[i+1:], nil
		}
	}
	return 0, "", errors.New("a number is cut short")
}
