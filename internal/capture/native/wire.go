package native

import (
	"encoding/binary"
	"errors"
	"unicode/utf16"
)

// The helper's records and totals, as helper/helper.h lays them out. Both of its platforms are little-endian.
const (
	wordSize       = 8
	recordStack    = 1
	recordFunction = 2
	jsFrameBit     = 1 << 63
)

var errDamaged = errors.New("the helper's answer is damaged")

// record is a stack or a JavaScript function. Its id is its place among all records, counted from 1.
type record struct {
	// stack has the innermost frame first: an address, or jsFrameBit and the id of a function.
	stack    []uint64
	function jsFunction
}

// jsFunction has a line and a column that count from 0, and are -1 if unknown.
type jsFunction struct {
	name, url    string
	line, column int
}

// totals are the amounts of one stack since the start.
type totals struct {
	ID                                   uint64
	Samples, Bytes, Variance             float64
	LiveSamples, LiveBytes, LiveVariance float64
}

func decodeRecords(data []byte) (records []record, err error) {
	for len(data) > 0 {
		var header struct{ Words, Kind uint32 }
		if _, err := binary.Decode(data, binary.LittleEndian, &header); err != nil {
			return nil, errDamaged
		}
		end := wordSize * (1 + int(header.Words))
		if end > len(data) {
			return nil, errDamaged
		}
		var r record
		switch body := data[wordSize:end]; header.Kind {
		case recordStack:
			r.stack, err = decodeAll[uint64](body)
		case recordFunction:
			r.function, err = decodeFunction(body)
		default:
			err = errDamaged
		}
		if err != nil {
			return nil, err
		}
		records = append(records, r)
		data = data[end:]
	}
	return records, nil
}

func decodeFunction(body []byte) (jsFunction, error) {
	var head struct {
		Line, Column          int32
		NameLength, URLLength uint32
	}
	size, err := binary.Decode(body, binary.LittleEndian, &head)
	if err != nil {
		return jsFunction{}, errDamaged
	}
	text, err := decodeAll[uint16](body[size:])
	if err != nil || int(head.NameLength)+int(head.URLLength) > len(text) {
		return jsFunction{}, errDamaged
	}
	name := text[:head.NameLength]
	url := text[head.NameLength:][:head.URLLength]
	return jsFunction{string(utf16.Decode(name)), string(utf16.Decode(url)), int(head.Line), int(head.Column)}, nil
}

func decodeAll[T any](data []byte) ([]T, error) {
	size := binary.Size(*new(T))
	values := make([]T, len(data)/size)
	if _, err := binary.Decode(data, binary.LittleEndian, values); err != nil || len(data)%size != 0 {
		return nil, errDamaged
	}
	return values, nil
}
