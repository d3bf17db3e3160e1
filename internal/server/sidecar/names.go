package sidecar

import (
	"context"
	"fmt"
	"sync"

	"github.com/heapspy/heapspy/internal/symbol"
)

const (
	// maxPositions is reached only by a program that keeps making new code.
	maxPositions    = 200_000
	maxFetchedBytes = 64 << 20
)

// names names each function once. That spares parsing the same sources for every scrape, and a
// name that never changes is what lets one profile be subtracted from the next.
type names struct {
	options symbol.Options
	known   map[position]symbol.Function
	taken   map[string]bool

	// mu guards the files that were read through the target, which stalls while it sends one.
	mu           sync.Mutex
	fetched      map[string]func() ([]byte, error)
	fetchedBytes int
}

// position is the same for a function in every isolate.
type position struct {
	url, name    string
	line, column int
}

func positionOf(frame symbol.Frame) position {
	p := position{name: frame.Name, line: frame.Line, column: frame.Column}
	if frame.Script != nil {
		p.url = frame.Script.URL
	}
	return p
}

func newNames(options symbol.Options) *names {
	return &names{
		options: options,
		known:   map[position]symbol.Function{},
		taken:   map[string]bool{},
		fetched: map[string]func() ([]byte, error){},
	}
}

func (n *names) resolve(ctx context.Context, frames []symbol.Frame) symbol.Result {
	if len(n.known) > maxPositions {
		clear(n.known)
		clear(n.taken)
		clear(n.fetched)
		n.fetchedBytes = 0
	}
	var fresh []symbol.Frame
	copies := map[*symbol.Script]*symbol.Script{}
	for _, frame := range frames {
		if _, known := n.known[positionOf(frame)]; known {
			continue
		}
		if script := frame.Script; script != nil && script.Fetch != nil {
			if copies[script] == nil {
				copies[script] = new(*script)
				copies[script].Fetch = n.once(script.Fetch)
			}
			frame.Script = copies[script]
		}
		fresh = append(fresh, frame)
	}
	var result symbol.Result
	if len(fresh) > 0 {
		result = symbol.Resolve(ctx, fresh, n.options)
	}
	claimed := map[symbol.Function]symbol.Function{}
	for i, function := range result.Functions {
		if _, ok := claimed[function]; !ok {
			claimed[function] = n.claim(function)
		}
		n.known[positionOf(fresh[i])] = claimed[function]
	}
	result.Functions = make([]symbol.Function, len(frames))
	for i, frame := range frames {
		result.Functions[i] = n.known[positionOf(frame)]
	}
	return result
}

// claim numbers a function whose name an earlier one has. Builtins of one name are one function.
func (n *names) claim(function symbol.Function) symbol.Function {
	for wanted, number := function.Name, 2; n.taken[function.Name] && function.File != ""; number++ {
		function.Name = fmt.Sprintf("%s_%d", wanted, number)
	}
	n.taken[function.Name] = true
	return function
}

func (n *names) once(fetch func(context.Context, string) ([]byte, error)) func(context.Context, string) ([]byte, error) {
	return func(ctx context.Context, url string) ([]byte, error) {
		n.mu.Lock()
		load := n.fetched[url]
		if load == nil {
			load = sync.OnceValues(func() ([]byte, error) {
				content, err := fetch(ctx, url)
				n.mu.Lock()
				defer n.mu.Unlock()
				if n.fetchedBytes+len(content) > maxFetchedBytes {
					delete(n.fetched, url)
				} else {
					n.fetchedBytes += len(content)
				}
				return content, err
			})
			n.fetched[url] = load
		}
		n.mu.Unlock()
		return load()
	}
}
