package v8heap

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// What is the same in every supported build. Node does not compress pointers, so each field is a word. A small integer
// (a Smi) lies in the high half of its word. A pointer is an object's address plus a tag.
const (
	wordSize = 8

	tagMask   = 3
	strongTag = 1
	weakTag   = 3

	lengthAt = 8  // of every array-like object
	itemsAt  = 16 // likewise, and the characters of a string

	propertiesAt = 8 // of a JavaScript object
	elementsAt   = 16
	ownFieldsAt  = 24 // the first field that depends on the object's type

	mapSize          = 72
	mapWordsAt       = 8
	mapFirstFieldAt  = 9
	mapTypeAt        = 12
	mapBits2At       = 15
	mapBits3At       = 16
	mapPrototypeAt   = 24
	mapConstructorAt = 32 // or the map that this one was made from
	mapDescriptorsAt = 40
)

func isPointer(word uint64) bool { return word&tagMask == strongTag }
func isSmi(word uint64) bool     { return uint32(word) == 0 }
func smi(word uint64) int        { return int(int32(word >> 32)) }

// An instanceType is V8's number for a kind of object.
type instanceType uint16

// A release has what the symbols do not say.
type release struct {
	// The offsets from the isolate's own address, where its thread's state repeats it, to the newest frame that left
	// JavaScript and to the oldest that entered it.
	exitFrameAt, entryFrameAt int
	feedbackSlotsAt           int
	weakCellTargetAt          int // the token for unregistering follows it
	sizesExternalStrings      bool
	classesUseNameProperty    bool // and not only the name in the source
}

// A version is 100 times V8's major version plus its minor one.
type version int

// The versions that Node's releases have. Each keeps its own for life.
const (
	node20 version = 1103
	node22 version = 1204
	node24 version = 1306
	node25 version = 1401
	node26 version = 1406
)

// releaseOf starts from Node 20, and applies each later change.
func releaseOf(v version) release {
	r := release{exitFrameAt: 112, entryFrameAt: 144, feedbackSlotsAt: 56, weakCellTargetAt: 16}
	if v >= node22 {
		r.exitFrameAt = -96
		r.entryFrameAt = 56
	}
	if v >= node24 {
		r.feedbackSlotsAt = 48
		r.sizesExternalStrings = true
	}
	if v >= node25 {
		r.weakCellTargetAt = 24
	}
	if v >= node26 {
		r.classesUseNameProperty = true
	}
	return r
}

// A layout is how one build of V8 arranges its objects.
type layout struct {
	release
	types      map[string]instanceType // by V8's name for the class
	classNames map[instanceType]string

	// Types that are compared often.
	mapType, fixedArray, scopeInfo, nativeContext, jsProxy, firstWrapper instanceType
	firstContext, lastContext, firstFunction, lastFunction               instanceType

	// Offsets.
	functionShared, functionContext, functionPrototype, sharedName, sharedScript int
	bufferLength, bufferData, viewBuffer, bytecodes, descriptors                 int
	codeStream, codeSize, scopeNames, savedExitFrame                             int

	undefinedKind int

	// Masks of bit fields.
	ownDescriptors, fieldIndex, inDescriptor, representation bitField
	dictionaryMap                                            bitField
}

// A bitField is the mask of some adjacent bits.
type bitField uint32

func (f bitField) of(bits int) int { return int(uint32(bits) & uint32(f) / uint32(f&-f)) }

// V8 numbers its types in a fixed order, which gives those that have no symbol.
var typesAfter = map[string][]string{
	"FixedArray": {
		"HashTable", "EphemeronHashTable", "GlobalDictionary", "NameDictionary", "NameToIndexHashTable", "NumberDictionary",
		"OrderedHashMap", "OrderedHashSet", "OrderedNameDictionary", "RegisteredSymbolTable",
	},
	"Symbol":         {"BigInt"},
	"WeakFixedArray": {"TransitionArray"},
	"FeedbackVector": {"Filler", "FreeSpace"},
}

// requiredTypes are those without which a graph would be wrong.
var requiredTypes = []string{
	"AccessorPair", "AllocationSite", "ByteArray", "DescriptorArray", "FeedbackVector", "HeapNumber", "InstructionStream",
	"JSArray", "JSArrayBuffer", "JSBoundFunction", "JSGlobalObject", "JSWeakMap", "JSWeakRef", "JSWeakSet", "Oddball",
	"PropertyArray", "PropertyCell", "Script", "SharedFunctionInfo", "Symbol", "WeakArrayList", "WeakCell", "WeakFixedArray",
}

func newLayout(symbols Symbols) (*layout, error) {
	s := newSymbolTable(symbols)
	found, err := findRelease(s)
	if err != nil {
		return nil, err
	}
	l := &layout{release: found, types: map[string]instanceType{}, classNames: map[instanceType]string{}}
	l.readTypes(s)
	l.readOffsets(s)
	if len(s.missing) > 0 {
		return nil, fmt.Errorf("%w: its symbols lack a usable %s", ErrLayout, s.missing[0])
	}
	return l, nil
}

func findRelease(s *symbolTable) (release, error) {
	major, minor := s.values["ajor_E"], s.values["inor_E"] // the rest of the names after VersionPrefix
	v := version(100*major + minor)
	switch {
	case s.values["TaggedSize"] == 0:
		return release{}, fmt.Errorf("%w: it has no %s symbols, which describe V8's objects", ErrLayout, LayoutPrefix)
	case s.values["TaggedSize"] != wordSize:
		return release{}, fmt.Errorf("%w: it compresses pointers", ErrLayout)
	case v < node20 || v > node26:
		return release{}, fmt.Errorf("%w: it has V8 %d.%d, and heapspy knows those of Node 20 to 26", ErrLayout, major, minor)
	}
	return releaseOf(v), nil
}

func (l *layout) addType(class string, t instanceType) {
	l.types[class] = t
	l.classNames[t] = class
}

func (l *layout) readTypes(s *symbolTable) {
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		if class, ok := strings.CutPrefix(name, "type_"); ok {
			l.addType(class, instanceType(s.values[name]))
		}
	}
	for _, class := range requiredTypes {
		s.need("type_" + class)
	}
	for before, classes := range typesAfter {
		for i, class := range classes {
			l.addType(class, l.types[before]+1+instanceType(i))
		}
	}
	l.addType("FeedbackMetadata", l.types["FeedbackVector"]-1)
	if l.types["ScriptContextTable"] == 0 {
		l.addType("ScriptContextTable", l.types["ByteArray"]-1)
	}
	if s.values["OddballTheHole"] == 0 {
		l.addType("Hole", l.types["FreeSpace"]+1)
	}

	const nativeContextFromLast, functionTypes = 2, 17
	l.mapType = instanceType(s.need("type_Map"))
	l.fixedArray = instanceType(s.need("type_FixedArray"))
	l.scopeInfo = instanceType(s.need("type_ScopeInfo"))
	l.jsProxy = instanceType(s.need("type_JSProxy"))
	l.firstWrapper = instanceType(s.need("APIObjectType"))
	l.firstContext = instanceType(s.need("FirstContextType"))
	l.lastContext = instanceType(s.need("LastContextType"))
	l.nativeContext = l.lastContext - nativeContextFromLast
	l.addType("NativeContext", l.nativeContext)
	l.firstFunction = instanceType(s.need("type_JSFunction"))
	l.lastFunction = instanceType(s.optional("LastJSFunctionType", int(l.firstFunction)+functionTypes-2))
}

func (l *layout) readOffsets(s *symbolTable) {
	l.functionShared = s.offset("class_JSFunction__shared")
	l.functionContext = s.offset("class_JSFunction__context")
	l.functionPrototype = s.offset("class_JSFunction__prototype_or_initial_map")
	l.sharedName = s.offset("class_SharedFunctionInfo__name_or_scope_info")
	l.sharedScript = l.sharedName + 2*wordSize
	l.bufferLength = s.offset("class_JSArrayBuffer__byte_length")
	l.bufferData = s.offset("class_JSArrayBuffer__backing_store")
	l.viewBuffer = s.offset("class_JSArrayBuffer__byte_length") - wordSize
	const codeStreamOfNode20, codeSizeOfNode20 = 32, 56
	l.codeStream = s.optional("class_Code__instruction_stream", codeStreamOfNode20)
	l.codeSize = s.optional("class_Code__instruction_size", codeSizeOfNode20)
	l.bytecodes = s.offset("class_BytecodeArray__data")
	l.descriptors = s.offset("class_DescriptorArray__header_size")
	l.scopeNames = wordSize * (1 + s.offset("scopeinfo_idx_first_vars"))

	// The frame that enters JavaScript saves the last one that left it: on amd64 after five registers, on arm64 at once.
	const contextRegisterOfAMD64 = 6
	l.savedExitFrame = -3 * wordSize
	if s.need("ContextRegister") == contextRegisterOfAMD64 {
		l.savedExitFrame = -8 * wordSize
	}

	l.undefinedKind = s.need("OddballUndefined")
	l.ownDescriptors = bitField(s.need("bit_field3_number_of_own_descriptors_mask"))
	l.dictionaryMap = 1 << (s.offset("bit_field3_is_dictionary_map_shift") % 32)
	l.fieldIndex = bitField(s.need("prop_index_mask"))
	l.inDescriptor = bitField(s.need("prop_location_mask"))
	l.representation = bitField(s.need("prop_representation_mask"))
}

// A symbolTable has the symbols without their prefix, and without the C++ type at the end, which changes between versions.
type symbolTable struct {
	values  map[string]int
	missing []string
}

func newSymbolTable(symbols Symbols) *symbolTable {
	s := &symbolTable{values: map[string]int{}}
	for _, symbol := range slices.Sorted(maps.Keys(symbols)) {
		name := strings.TrimPrefix(strings.TrimPrefix(symbol, LayoutPrefix), VersionPrefix)
		parts := strings.Split(name, "__")
		switch {
		case strings.HasPrefix(name, "type_"):
			name = parts[0]
		case len(parts) > 2:
			name = parts[0] + "__" + parts[1]
		}
		s.values[name] = int(symbols[symbol])
	}
	return s
}

func (s *symbolTable) need(name string) int {
	if s.values[name] <= 0 {
		s.missing = append(s.missing, name)
	}
	return s.values[name]
}

func (s *symbolTable) offset(name string) int {
	const largest = 256
	if s.values[name] > largest {
		s.missing = append(s.missing, name)
	}
	return s.need(name)
}

func (s *symbolTable) optional(name string, otherwise int) int {
	if value, ok := s.values[name]; ok {
		return value
	}
	return otherwise
}
