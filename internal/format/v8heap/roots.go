package v8heap

import (
	"fmt"
	"slices"
)

// roots is what V8's own memory, outside the pages, says is alive. The entries are words, and not all are pointers.
type roots struct {
	isolate    []uint64 // the start of the isolate, which has the table of roots
	strong     []uint64
	weak       []uint64
	eternal    []uint64
	scoped     []uint64
	microtasks []uint64
	stack      []uint64          // guesses, since a frame does not say which of its slots are in use
	traced     map[uint64]uint64 // the objects, by the address of their handle
	samples    []sampleRecord
}

// maxHandles bounds each list, far above real use.
const maxHandles = 1 << 26

func errRoots(what string) error { return fmt.Errorf("%w: its %s cannot be read", ErrTorn, what) }

func (i *Isolate) readRoots() (*roots, error) {
	r := &roots{isolate: readWords(i.image, i.Address, isolateWords)}
	if r.isolate == nil || r.isolate[1] != i.Address {
		return nil, errRoots("isolate")
	}
	for _, read := range []func(*roots) error{i.readGlobals, i.readTraced, i.readEternals, i.readScopes, i.readMicrotasks, i.readStack} {
		if err := read(r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// GlobalHandles starts with the isolate and a NodeSpace, which starts with the GlobalHandles and a list of blocks.
// A block has its nodes, then the next block and the GlobalHandles.
const (
	globalsPerBlock = 256
	globalWords     = 4 // the object; the node's index and state; a parameter and a callback for a weak one
	blockNext       = globalsPerBlock * globalWords
	blockOwner      = blockNext + 1
)

func (i *Isolate) isGlobalHandles(address uint64, words []uint64) bool {
	firstBlock := i.image.Word(words[1] + wordSize)
	return i.image.Word(words[1]) == address && i.image.Word(firstBlock+blockOwner*wordSize) == address
}

func (i *Isolate) readGlobals(r *roots) error {
	const stateShift, stateMask, strong, weak = 24, 3, 1, 2
	samples := sampleFinder{isolate: i, isSampler: map[uint64]bool{}}
	seen := map[uint64]bool{}
	space := i.image.Word(i.globalHandles + wordSize)
	for block := i.image.Word(space + wordSize); block != 0; {
		words := readWords(i.image, block, blockOwner+1)
		if words == nil || words[blockOwner] != i.globalHandles || seen[block] {
			return errRoots("global handles")
		}
		seen[block] = true
		for at := 0; at < blockNext; at += globalWords {
			node := words[at:][:globalWords]
			switch node[1] >> stateShift & stateMask {
			case strong:
				r.strong = append(r.strong, node[0])
			case weak:
				r.weak = append(r.weak, node[0])
				samples.consider(block+uint64(at)*wordSize, node)
			}
		}
		block = words[blockNext]
	}
	if len(r.strong) == 0 {
		return errRoots("global handles")
	}
	r.samples = samples.found
	return nil
}

// EternalHandles has a count, and a vector of blocks.
const eternalsPerBlock = 256

func isEternalHandles(words []uint64) bool {
	count := uint64(uint32(words[0]))
	return count > 0 && words[2]-words[1] == alignUp(count, eternalsPerBlock)/eternalsPerBlock*wordSize
}

func (i *Isolate) readEternals(r *roots) error {
	const headerWords = 3
	words := readWords(i.image, i.eternalHandles, headerWords)
	if words == nil || !isEternalHandles(words) {
		return errRoots("eternal handles")
	}
	r.eternal = i.readBlocks(words[1], int(uint32(words[0])), eternalsPerBlock)
	if r.eternal == nil {
		return errRoots("eternal handles")
	}
	return nil
}

// readBlocks reads count words from the blocks that are listed at list, or returns nil.
func (i *Isolate) readBlocks(list uint64, count, perBlock int) []uint64 {
	if count > maxHandles {
		return nil
	}
	all := []uint64{}
	for ; len(all) < count; list += wordSize {
		block := readWords(i.image, i.image.Word(list), min(perBlock, count-len(all)))
		if block == nil {
			return nil
		}
		all = append(all, block...)
	}
	return all
}

// HandleScopeImplementer has the isolate, and then two vectors, each with its data, capacity and size: the blocks of
// handles, and the contexts that were entered.
const scopedPerBlock = 1022

func isHandleScopes(words []uint64) bool {
	return isVector(words[1], words[2], words[3]) && isVector(words[4], words[5], words[6])
}

func isVector(data, capacity, size uint64) bool {
	const leastCapacity, mostCapacity = 8, 1 << 20
	return data != 0 && max(size, leastCapacity) <= capacity && capacity < mostCapacity
}

func (i *Isolate) readScopes(r *roots) error {
	const headerWords = 7
	words := readWords(i.image, i.handleScopes, headerWords)
	if words == nil || !isHandleScopes(words) {
		return errRoots("handle scopes")
	}
	list, blocks := words[1], int(words[3])
	if blocks == 0 {
		return nil
	}
	// The isolate has the next free handle, and after it the limit. Both lie in the last block.
	last := i.image.Word(list + uint64(blocks-1)*wordSize)
	for at, next := range r.isolate[:len(r.isolate)-1] {
		limit := r.isolate[at+1]
		if last <= next && next <= limit && limit <= last+scopedPerBlock*wordSize {
			r.scoped = i.readBlocks(list, (blocks-1)*scopedPerBlock+int(next-last)/wordSize, scopedPerBlock)
			break
		}
	}
	if r.scoped == nil {
		return errRoots("handle scopes")
	}
	return nil
}

// The words of a MicrotaskQueue, which is a ring buffer, and is itself in a ring of queues.
const (
	queueSize = iota + 1
	queueCapacity
	queueStart
	queueBuffer
	_
	queueNext
	queuePrevious
	queueWords
)

func (i *Isolate) isMicrotaskQueue(address uint64, words []uint64) bool {
	isPlausible := words[queueSize] <= words[queueCapacity] && words[queueCapacity] <= maxHandles
	return isPlausible && i.image.Word(words[queueNext]+queuePrevious*wordSize) == address &&
		i.image.Word(words[queuePrevious]+queueNext*wordSize) == address
}

func (i *Isolate) readMicrotasks(r *roots) error {
	seen := map[uint64]bool{}
	for queue := i.microtasks; !seen[queue]; {
		seen[queue] = true
		words := readWords(i.image, queue, queueWords)
		if words == nil || !i.isMicrotaskQueue(queue, words) || words[queueStart] > words[queueCapacity] {
			return errRoots("microtasks")
		}
		size, start := words[queueSize], words[queueStart]
		beforeWrap := min(size, words[queueCapacity]-start)
		first := readWords(i.image, words[queueBuffer]+start*wordSize, int(beforeWrap))
		rest := readWords(i.image, words[queueBuffer], int(size-beforeWrap))
		if len(first)+len(rest) != int(size) || len(r.microtasks) > maxHandles {
			return errRoots("microtasks")
		}
		r.microtasks = slices.Concat(r.microtasks, first, rest)
		queue = words[queueNext]
	}
	return nil
}
