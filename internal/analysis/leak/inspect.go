package leak

import (
	"context"
	"regexp"
	"strconv"
	"strings"
)

// liveObject is what the isolate says of one object. A snapshot has no small numbers.
type liveObject struct {
	// length is that of an Array, a Map or a Set.
	length int
	// numbers are its fields, private ones too, under names in lower case and without _ or #.
	numbers map[string]float64
}

var lengthInDescription = regexp.MustCompile(`^\w+\((\d+)\)$`)

// inspect reads an object by its id in the last snapshot. It runs none of the program's code, and gives
// nothing if the object or the isolate is gone.
func (t *tracker) inspect(ctx context.Context, id uint32, withFields bool) (found liveObject) {
	const group = "heapspy-inspect"
	if t.wasm.fragile {
		return found
	}
	ctx, cancel := t.patient(ctx)
	defer cancel()
	session := t.isolate.Session
	defer session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	var object struct {
		Result struct{ ObjectID, Description, Subtype string }
	}
	params := map[string]string{"objectId": strconv.FormatUint(uint64(id), 10), "objectGroup": group}
	if session.Call(ctx, "HeapProfiler.getObjectByHeapObjectId", params, &object) != nil {
		return found
	}
	if match := lengthInDescription.FindStringSubmatch(object.Result.Description); match != nil {
		found.length, _ = strconv.Atoi(match[1])
	}
	type field struct {
		Name  string
		Value struct{ Value any }
	}
	var fields struct{ Result, PrivateProperties []field }
	// V8 would describe every byte of a Buffer, at over a kilobyte each.
	plain := map[string]any{"objectId": object.Result.ObjectID, "ownProperties": true, "nonIndexedPropertiesOnly": true}
	if !withFields || object.Result.Subtype != "" || session.Call(ctx, "Runtime.getProperties", plain, &fields) != nil {
		return found
	}
	found.numbers = map[string]float64{}
	for _, f := range append(fields.Result, fields.PrivateProperties...) {
		if number, ok := f.Value.Value.(float64); ok {
			found.numbers[fieldName(f.Name)] = number
		}
	}
	return found
}

func fieldName(name string) string {
	return strings.ToLower(strings.Trim(strings.TrimPrefix(name, "Symbol("), "_#)"))
}
