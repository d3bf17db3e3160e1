package wasmbin

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// role is what a function of the allocator does with its parameters.
type role int

const (
	allocates     role = iota // returns a block of the size
	allocatesMany             // returns a block of its two parameters' product
	allocatesInto             // stores a block of the size where its first parameter points, and returns 0
	resizes                   // returns a block of the size in place of the block
	frees                     // frees the block
	disposes                  // frees dlmalloc's chunk, given by its start and its size
)

// entry is a way into the allocator. size and block are the numbers of parameters.
type entry struct {
	role        role
	size, block int
}

type allocator struct {
	entries map[int]entry
	// headers is set if the word before a block holds its size, as in dlmalloc and emmalloc.
	headers bool
}

// add keeps the first finding about a function: a name is surer than a fingerprint.
func (a *allocator) add(index int, e entry) {
	if _, known := a.entries[index]; !known {
		a.entries[index] = e
	}
}

func (a *allocator) has(roles ...role) bool {
	for _, e := range a.entries {
		if slices.Contains(roles, e.role) {
			return true
		}
	}
	return false
}

func (a *allocator) calledBy(f *function, r role) bool {
	return slices.ContainsFunc(f.callees, func(callee int) bool {
		e, ok := a.entries[callee]
		return ok && e.role == r
	})
}

var (
	cName = regexp.MustCompile(`^(?:_|dl|mi_|emmalloc_|emscripten_builtin_|__libc_)?` +
		`(malloc|calloc|realloc|free|memalign|aligned_alloc|posix_memalign)$`)
	rustName = regexp.MustCompile(`(?:^|::)__(?:rust|rdl|rg)_(alloc|alloc_zeroed|realloc|dealloc)$`)
	// wrapperName matches the functions that only pass on a request for memory, in C, C++ and Rust.
	wrapperName = regexp.MustCompile(`^(?:void\* )?(?:operator[ _]new|operator_new_impl|` +
		`std::(?:__\w+::)?__libcpp_(?:allocate|operator_new|aligned_alloc)|` +
		`std::(?:__\w+::)?allocator<.*>::allocate\(|<?alloc::(?:raw_vec|alloc)::|<?dlmalloc::|__wbindgen_(?:malloc|realloc)$|` +
		`(?:sbrk|(?:__)?(?:mmap|strn?dup)|internal_memalign|claim_more_memory|allocate_memory)$)`)
)

// entryByName also checks the signature. An optimiser drops a parameter that is always the same,
// such as an alignment, so a size is found from the end of the list where it stands last.
func entryByName(name string, s signature) (entry, bool) {
	// Demangling every name of a large module would be slow.
	isInName := func(word string) bool { return strings.Contains(name, word) }
	if !slices.ContainsFunc([]string{"alloc", "free", "memalign", "dispose_chunk"}, isInName) {
		return entry{}, false
	}
	name = Readable(name)
	n, returns := len(s.params), s.takesPointers(1)
	if match := cName.FindStringSubmatch(name); match != nil {
		name = match[1]
	} else if match := rustName.FindStringSubmatch(name); match != nil {
		name = "rust " + match[1]
	}
	switch name {
	case "malloc":
		return entry{role: allocates}, returns && n == 1
	case "rust alloc", "rust alloc_zeroed":
		return entry{role: allocates}, returns && n <= 2
	case "calloc":
		return entry{role: allocatesMany}, returns && n == 2
	case "memalign", "aligned_alloc":
		return entry{role: allocates, size: 1}, returns && n == 2
	case "posix_memalign":
		return entry{role: allocatesInto, size: 2}, returns && n == 3
	case "realloc":
		return entry{role: resizes, size: 1}, returns && n == 2
	case "rust realloc":
		return entry{role: resizes, size: n - 1}, returns && n >= 2
	case "free":
		return entry{role: frees}, s.takesPointers(0) && n == 1
	case "rust dealloc":
		return entry{role: frees}, s.takesPointers(0)
	case "dispose_chunk":
		return entry{role: disposes}, s.takesPointers(0) && n == 2
	}
	return entry{}, false
}

// findAllocator takes every layer that it knows, by name, by export and by fingerprint. Only the
// outermost call counts when the module runs, and an inner layer catches what was inlined.
func (m *Module) findAllocator() allocator {
	a := allocator{entries: map[int]entry{}}
	for i := m.imported; i < len(m.functions); i++ {
		if e, ok := entryByName(m.functions[i].name, m.functions[i].signature); ok {
			a.add(i, e)
		}
	}
	for _, x := range m.exports {
		if x.kind == kindFunction && x.index >= m.imported && x.index < len(m.functions) {
			if e, ok := entryByName(x.name, m.functions[x.index].signature); ok {
				a.add(x.index, e)
			}
		}
	}
	if m.findDlmalloc(&a) {
		a.headers = true
	} else if m.findEmmalloc(&a) {
		// emmalloc adds an aligned block's padding to the block before, so its headers are the last resort.
		a.headers = !a.has(resizes)
	}
	return a
}

var withParam = regexp.MustCompile(`^(.*[^:]):(\d{1,2})$`)

// customAllocator finds the functions that the user named, each as NAME or NAME:PARAMETER. A name
// that the module lacks is no error, since a program can have many modules.
func (m *Module) customAllocator(mallocs, freeNames []string) (allocator, error) {
	a := allocator{entries: map[int]entry{}}
	for n, given := range slices.Concat(mallocs, freeNames) {
		name, param := given, 0
		if match := withParam.FindStringSubmatch(given); match != nil {
			name = match[1]
			param, _ = strconv.Atoi(match[2])
		}
		isMalloc := n < len(mallocs)
		for _, index := range m.functionsNamed(name) {
			s := m.functions[index].signature
			switch {
			case param == 0 && len(s.params) > 1:
				return a, fmt.Errorf("%s has %d parameters: write %s:N, where N, from 1, is the one that holds the size or the block",
					name, len(s.params), name)
			case max(param, 1) > len(s.params) || s.params[max(param, 1)-1] != typeI32:
				return a, fmt.Errorf("parameter %d of %s is not an i32", max(param, 1), name)
			case isMalloc && s.results != string(rune(typeI32)):
				return a, fmt.Errorf("%s does not return a pointer", name)
			case isMalloc:
				a.add(index, entry{role: allocates, size: max(param, 1) - 1})
			default:
				a.add(index, entry{role: frees, block: max(param, 1) - 1})
			}
		}
	}
	return a, nil
}

// HasFunction reports whether a name of Options.Malloc or Options.Free means a function of this module.
func (m *Module) HasFunction(given string) bool {
	return len(m.functionsNamed(withParam.ReplaceAllString(given, "$1"))) > 0
}

// functionsNamed takes a name as the module has it, demangled with or without parameters, an
// export's name, or a function's number.
func (m *Module) functionsNamed(name string) (found []int) {
	for i := m.imported; i < len(m.functions); i++ {
		full := m.FunctionName(i)
		bare, _, _ := strings.Cut(full, "(")
		if name != "" && slices.Contains([]string{m.functions[i].name, m.functions[i].export, full, bare, strconv.Itoa(i)}, name) {
			found = append(found, i)
		}
	}
	return found
}

// ErrNoAllocator is why a module with no allocator that heapspy knows cannot be sampled.
var ErrNoAllocator = errors.New("no allocator was found in it: name one with --wasm-malloc and --wasm-free")

// chooseAllocator returns the functions to wrap, or why the module cannot be sampled.
func (m *Module) chooseAllocator(o Options) (allocator, error) {
	a, err := m.customAllocator(o.Malloc, o.Free)
	if err != nil {
		return allocator{}, err
	}
	if !a.has(allocates) {
		named := a.entries
		a = m.findAllocator()
		for index, e := range named {
			a.add(index, e)
		}
	}
	switch {
	case !a.has(allocates, allocatesMany, allocatesInto, resizes):
		return allocator{}, ErrNoAllocator
	case !o.TrackFrees:
		for index, e := range a.entries {
			if e.role == frees || e.role == disposes {
				delete(a.entries, index)
			}
		}
	case m.memories[0].shared:
		return allocator{}, errors.New("threads share its memory, and one cannot see what another frees (record --mode alloc does work)")
	case !a.has(frees):
		return allocator{}, errors.New("its free was not found, so every block would look alive: " +
			"name it with --wasm-free, or use record --mode alloc")
	}
	return a, nil
}

// PassesOn reports whether a function is part of the allocator or only passes requests to it, so
// that its caller is the one to name.
func (m *Module) PassesOn(index int) bool {
	if index < m.imported || index >= len(m.functions) {
		return false
	}
	return NamesAllocator(m.FunctionName(index)) || m.isShim(index)
}

// NamesAllocator is PassesOn for a function of which only the demangled name is known.
func NamesAllocator(name string) bool {
	return wrapperName.MatchString(name) || cName.MatchString(name) || rustName.MatchString(name)
}
