package sidecar

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

const (
	// maxInUse bounds the isolates, and the Wasm memories, that are served at one time.
	maxInUse = 128
	// maxNames bounds the names that ever become a label. Later ones give way to their kind.
	maxNames     = 64
	maxNameRunes = 80
)

var ordinal = regexp.MustCompile(` #\d+$`)

// labels hands out values for a label. The name of an isolate or a memory counts up for ever in a
// program that replaces them, so a new one takes over the label of one that has ended.
type labels struct {
	mu           sync.Mutex
	names, inUse map[string]bool
}

func newLabels() *labels { return &labels{names: map[string]bool{}, inUse: map[string]bool{}} }

func (l *labels) take(name, kind string) (label string, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inUse) >= maxInUse {
		return "", false
	}
	name = fmt.Sprintf("%.*s", maxNameRunes, strings.ToValidUTF8(ordinal.ReplaceAllString(name, ""), "?"))
	if l.names[name] || len(l.names) < maxNames {
		l.names[name] = true
	} else {
		name = kind
	}
	label = name
	for n := 2; l.inUse[label]; n++ {
		label = fmt.Sprintf("%s #%d", name, n)
	}
	l.inUse[label] = true
	return label, true
}

func (l *labels) release(label string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.inUse, label)
}
