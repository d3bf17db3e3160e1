package v8heap

// sizing is how to tell an object's size, and where its pointers are.
type sizing struct {
	fixed   int
	measure func(fields) int // nil if the size is fixed
	header  int              // the bytes at the start that may mix pointers with other data
	slotsAt int              // from here to the end there are only tagged words; 0 if there is no such part
}

// arrayHeaders has the arrays of tagged words that have their capacity at lengthAt, with the size of what precedes the items.
var arrayHeaders = map[string]int{
	"ArrayList": 24, "ClosureFeedbackCellArray": 16, "EmbedderDataArray": 16, "ObjectBoilerplateDescription": 32,
	"ProtectedFixedArray": 16, "ProtectedWeakFixedArray": 16, "RegExpMatchInfo": 40, "ScriptContextTable": 32,
	"SloppyArgumentsElements": 32, "TransitionArray": 16, "TrustedFixedArray": 16, "TrustedWeakFixedArray": 16,
	"WeakArrayList": 24, "WeakFixedArray": 16,
}

func roundUp(size int) int { return (size + wordSize - 1) &^ (wordSize - 1) }

// counted is for an object with a Smi at lengthAt that counts its items.
func counted(header, itemSize int) func(fields) int {
	return func(f fields) int {
		length := f.word(lengthAt)
		if !isSmi(length) || smi(length) < 0 {
			return 0
		}
		return roundUp(header + itemSize*smi(length))
	}
}

// countedRaw is for an object with a plain number of size bytes, at the offset at, that counts its items.
func countedRaw(header, itemSize, at, size int) func(fields) int {
	return func(f fields) int { return roundUp(header + itemSize*f.number(at, size)) }
}

func (h *objects) sizingOf(s *shape) sizing {
	fixed := wordSize * s.mapFields.number(mapWordsAt, 1)
	header, isArray := arrayHeaders[s.class]
	switch {
	case s.form == formOmitted, s.form == formFree:
		return sizing{fixed: wordSize}
	case fixed != 0:
		return sizing{fixed: fixed, header: fixed}
	case s.form == formString:
		return sizing{measure: countedRaw(itemsAt, characterSize(s.typ), stringLengthAt, 4)}
	case s.typ == h.nativeContext:
		return sizing{measure: counted(itemsAt+wordSize, wordSize)} // ends with the address of its microtask queue
	case h.isFixedArray(s.typ), s.form == formContext:
		return sizing{measure: counted(itemsAt, wordSize), slotsAt: itemsAt}
	case isArray:
		return sizing{measure: counted(header, wordSize), slotsAt: itemsAt}
	}
	return h.rareSizing(s.class)
}

func (h *objects) rareSizing(class string) sizing {
	const cacheEntrySize, coverageSlotSize = 2 * wordSize, 16
	switch class {
	case "ByteArray", "TrustedByteArray":
		return sizing{measure: counted(itemsAt, 1)}
	case "FixedDoubleArray":
		return sizing{measure: counted(itemsAt, wordSize)}
	case "BytecodeArray":
		return sizing{measure: counted(h.bytecodes, 1), header: h.bytecodes &^ (wordSize - 1)}
	case "PropertyArray":
		return sizing{measure: propertyArraySize, slotsAt: itemsAt}
	case "DescriptorArray", "StrongDescriptorArray":
		return sizing{measure: countedRaw(h.descriptors, descriptorSize, lengthAt, 2), header: h.descriptors, slotsAt: h.descriptors}
	case "FeedbackVector":
		at := h.feedbackSlotsAt
		return sizing{measure: countedRaw(at, wordSize, lengthAt, 4), header: at, slotsAt: at}
	case "FeedbackMetadata":
		return sizing{measure: feedbackMetadataSize}
	case "DoubleStringCache":
		return sizing{measure: countedRaw(itemsAt, cacheEntrySize, lengthAt, 4)}
	case "CoverageInfo":
		return sizing{measure: countedRaw(itemsAt, coverageSlotSize, lengthAt, 4)}
	case "BigInt":
		return sizing{measure: bigIntSize}
	case "PreparseData":
		return sizing{measure: preparseDataSize}
	case "ScopeInfo":
		return sizing{measure: func(f fields) int { return h.scopeParts(f).end }}
	}
	// Such as the objects of WebAssembly's garbage collection, whose sizes are in their types.
	return sizing{fixed: wordSize}
}

func propertyArraySize(f fields) int {
	const lengthMask = 1<<10 - 1 // the rest is the owner's hash
	return itemsAt + wordSize*(f.smi(lengthAt)&lengthMask)
}

func feedbackMetadataSize(f fields) int {
	const slotsPerUnit, unit = 6, 4
	return roundUp(itemsAt + (f.number(lengthAt, 4)+slotsPerUnit-1)/slotsPerUnit*unit)
}

func bigIntSize(f fields) int {
	const signBits = 1
	return itemsAt + wordSize*(f.number(lengthAt, 4)>>signBits)
}

func preparseDataSize(f fields) int {
	bytes, children := f.number(lengthAt, 4), f.number(lengthAt+4, 4)
	return roundUp(itemsAt+bytes) + wordSize*children
}
