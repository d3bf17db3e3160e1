package rss

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// span is a range of addresses.
type span struct{ start, end uint64 }

func (s span) size() uint64 { return s.end - s.start }

// mapping is one entry of /proc/PID/smaps.
type mapping struct {
	span
	permissions string
	// name is a path, a kernel's label such as [heap], or empty.
	name     string
	resident uint64
	// notInherited is set where a forked child does not get the mapping. V8 asks that for all its pages.
	notInherited bool
}

func (m mapping) isAnonymous() bool { return m.name == "" || strings.HasPrefix(m.name, "[anon:") }
func (m mapping) isWritable() bool  { return m.permissions == "rw-p" }

// isReserved reports address space that is set aside and cannot be touched.
func (m mapping) isReserved() bool { return m.permissions == "---p" }

func parseSmaps(smaps io.Reader) ([]mapping, error) {
	var mappings []mapping
	lines := bufio.NewScanner(smaps)
	for lines.Scan() {
		line := lines.Bytes()
		key, value, _ := bytes.Cut(line, []byte(" "))
		if !bytes.HasSuffix(key, []byte(":")) {
			m, err := parseHeading(string(line))
			if err != nil {
				return nil, err
			}
			mappings = append(endBefore(mappings, m.start), m)
		} else if len(mappings) > 0 {
			mappings[len(mappings)-1].addField(key, value)
		}
	}
	return mappings, lines.Err()
}

// endBefore cuts mappings off at an address. The kernel lists a mapping again if it grows while the list is read.
func endBefore(mappings []mapping, address uint64) []mapping {
	for i, m := range slices.Backward(mappings) {
		if m.start < address {
			mappings[i].end = min(m.end, address)
			mappings[i].resident = min(m.resident, mappings[i].size())
			return mappings[:i+1]
		}
	}
	return nil
}

// parseHeading reads "start-end permissions offset device inode name".
func parseHeading(line string) (mapping, error) {
	const fieldsBeforeName = 5
	var m mapping
	if _, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &m.permissions); err != nil {
		return m, fmt.Errorf("smaps has the line %q: %w", line, err)
	}
	if fields := strings.Fields(line); len(fields) > fieldsBeforeName {
		m.name = strings.Join(fields[fieldsBeforeName:], " ")
	}
	return m, nil
}

func (m *mapping) addField(key, value []byte) {
	switch string(key) {
	case "Rss:":
		kibibytes, _ := strconv.ParseUint(string(bytes.Trim(value, " kB")), 10, 64)
		m.resident = kibibytes << 10
	case "VmFlags:":
		m.notInherited = bytes.Contains(value, []byte("dc"))
	}
}

// use is what a mapping is for.
type use int

const (
	// useUnknown is anonymous memory: malloc's large blocks, and whatever called mmap itself.
	useUnknown use = iota
	useV8
	useWasm
	useStack
	useFile
	useMainArena
	// useThreadArena has the place and shape of a heap of glibc's other arenas. Its header must confirm that.
	useThreadArena
)

const (
	// V8 reserves this much from the start of a Wasm memory, so that no access needs a bounds check.
	wasmReservation = 8 << 30
	// A thread's stack lies right above a guard of at most this size, and musl's are the smallest.
	largestGuard  = 64 << 10
	smallestStack = 128 << 10
)

// useOf tells the use of the mapping at an index from its name, its flags and its neighbours.
func useOf(mappings []mapping, i int) use {
	m := mappings[i]
	var guardBelow, reservedAbove uint64
	if i > 0 && mappings[i-1].isReserved() && mappings[i-1].end == m.start {
		guardBelow = mappings[i-1].size()
	}
	if i+1 < len(mappings) && mappings[i+1].isReserved() && mappings[i+1].start == m.end {
		reservedAbove = mappings[i+1].size()
	}
	hasGuard := guardBelow > 0 && guardBelow <= largestGuard
	switch {
	case m.name == "[heap]":
		return useMainArena
	case m.name == "[stack]":
		return useStack
	case !m.isAnonymous():
		return useFile
	case m.notInherited && m.size()+reservedAbove >= wasmReservation:
		return useWasm
	case m.notInherited:
		return useV8
	case !m.isWritable():
		return useUnknown
	case m.start%threadHeapSize == 0:
		return useThreadArena
	case hasGuard && m.size() >= smallestStack:
		return useStack
	}
	return useUnknown
}

// mainArenaEnd is where the process's [heap] ends now, or 0 if that cannot be read.
func mainArenaEnd(folder string) (end uint64) {
	maps, err := os.Open(folder + "maps")
	if err != nil {
		return 0
	}
	defer maps.Close()
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if bytes.HasSuffix(lines.Bytes(), []byte("[heap]")) {
			m, _ := parseHeading(lines.Text())
			end = m.end
		} else if end != 0 {
			break
		}
	}
	return end
}
