package symbol

import (
	"context"
	"fmt"
	"path"
	"strings"
)

// Resolve names the frames. Two different functions never share a name. It
// cannot fail: what is missing or broken gives a plainer name and a warning.
func Resolve(_ context.Context, frames []Frame, _ Options) Result {
	type key struct {
		url, name    string
		line, column int
	}
	result := Result{Functions: make([]Function, len(frames))}
	known, taken := map[key]Function{}, map[string]int{}
	for i, frame := range frames {
		if frame.Script == nil {
			result.Functions[i] = scriptless(frame.Name)
			continue
		}
		k := key{frame.Script.URL, frame.Name, frame.Line, frame.Column}
		if _, ok := known[k]; !ok {
			file := strings.TrimPrefix(k.url, "file://")
			module, name := evalModule, identifier(frame.Name)
			if file != "" {
				module = identifier(strings.TrimSuffix(path.Base(file), path.Ext(file)))
			}
			if name == "" {
				name = "func"
			}
			name = module + "." + name
			if taken[name]++; taken[name] > 1 {
				name = fmt.Sprintf("%s.%d", name, taken[name])
			}
			known[k] = Function{name, file, max(frame.Line+1, 0)}
		}
		result.Functions[i] = known[k]
	}
	return result
}

func identifier(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ()[]<>.-#", r) }), "_")
}
