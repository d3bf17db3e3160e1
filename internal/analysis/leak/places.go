package leak

import "slices"

// maxLooks is the most snapshots that are compared.
const maxLooks = 4

// A place is where objects are held, such as "the values of the Map sessions": a path of labels
// with no index and no key. All items of a list or a tree share a few places.
type place struct {
	parent uint32
	label  word
	// role, shape and example are those of the place's nearest object in the latest survey that has one.
	role    role
	shape   word
	example uint32
	// count and bytes are by survey. dead counts those that are gone in the last.
	count, dead [maxLooks]int32
	bytes       [maxLooks]float64
	// below is bytes, with those of all places under this one.
	below [maxLooks]float64
	// newCount and newBytes are the objects of the last survey that the first did not have.
	newCount int32
	newBytes float64
	// isEngines is set if V8 or heapspy, and not the program, holds the objects.
	isEngines bool
}

// atlas puts the objects of several surveys of one isolate into the same places. Place 0 is the top,
// and each place comes after its parent.
type atlas struct {
	surveys []*survey
	places  []place
	steps   map[step]uint32
	// placeOf and bornIn are by object of the last survey: its place, and the first survey that has it.
	placeOf []uint32
	bornIn  []uint8
	// knowsAges is false if ids did not last, so that every object looks new.
	knowsAges bool
}

type step struct {
	from  uint32
	label word
}

// cursor is where an object's children go: beside plumbing, that is the place of its visible owner,
// with the label that the plumbing came by.
type cursor struct {
	base    uint32
	pending word
}

func newAtlas(surveys []*survey) *atlas {
	last := len(surveys) - 1
	a := &atlas{surveys: surveys, places: make([]place, 1), steps: map[step]uint32{}, knowsAges: true}
	a.bornIn = slices.Repeat([]uint8{uint8(last)}, len(surveys[last].objects))
	survivors := make([][]uint32, last)
	for k := last - 1; k >= 0; k-- {
		var reliable bool
		survivors[k], reliable = surveys[k].survivors(surveys[last])
		a.knowsAges = a.knowsAges && reliable
		for _, index := range survivors[k] {
			if index != nobody {
				a.bornIn[index] = uint8(k)
			}
		}
	}
	cursors := a.placeLast()
	for k := last - 1; k >= 0; k-- {
		a.placeEarlier(k, survivors[k], cursors)
	}
	for i := len(a.places) - 1; i > 0; i-- {
		p := &a.places[i]
		for k := range surveys {
			p.below[k] += p.bytes[k]
			a.places[p.parent].below[k] += p.below[k]
		}
	}
	return a
}

func (a *atlas) last() int { return len(a.surveys) - 1 }

func (a *atlas) placeLast() []cursor {
	objects := a.surveys[a.last()].objects
	cursors := make([]cursor, len(objects))
	a.placeOf = make([]uint32, len(objects))
	for i, o := range objects {
		a.placeOf[i], cursors[i] = a.locate(o, cursors)
		p := a.tally(a.placeOf[i], a.last(), uint32(i))
		if a.bornIn[i] > 0 {
			p.newCount++
			p.newBytes += float64(o.size)
		}
	}
	return cursors
}

// placeEarlier counts an object where its own snapshot has it, unless that was a detour.
func (a *atlas) placeEarlier(k int, survivors []uint32, final []cursor) {
	objects := a.surveys[k].objects
	cursors := make([]cursor, len(objects))
	for i, o := range objects {
		at, next := a.locate(o, cursors)
		later := survivors[i]
		if later != nobody && a.isDetour(o, at, later) {
			at, next = a.placeOf[later], final[later]
		}
		cursors[i] = next
		if p := a.tally(at, k, uint32(i)); later == nobody {
			p.dead[k]++
		}
	}
}

// isDetour reports whether a survivor belongs in its final place, and not at the one where it was seen.
// The shortest path to a long-lived structure changes with every request in flight and every layout,
// and all that it holds would otherwise seem to come and go.
func (a *atlas) isDetour(o object, seenAt, later uint32) bool {
	staysInDocument := o.shape == inDocument && a.surveys[a.last()].objects[later].shape == inDocument
	final := a.placeOf[later]
	return staysInDocument || a.servesDocument(seenAt) && a.servesDocument(final) ||
		a.places[final].newCount == 0 || a.places[seenAt].count[a.last()] == 0
}

// servesDocument reports the place of what Blink keeps for nodes in the document. Their layout is a
// tree of its own, which any of them may be the first to reach.
func (a *atlas) servesDocument(at uint32) bool {
	return a.places[at].label == inStore && a.places[a.places[at].parent].shape == inDocument
}

func (a *atlas) tally(at uint32, k int, index uint32) *place {
	p, o := &a.places[at], a.surveys[k].objects[index]
	if p.shape == unnamed {
		p.role, p.shape, p.example = o.role, o.shape, index
	}
	p.count[k]++
	p.bytes[k] += float64(o.size)
	return p
}

func (a *atlas) locate(o object, cursors []cursor) (at uint32, next cursor) {
	if o.holder != nobody {
		next = cursors[o.holder]
	}
	switch {
	case o.role == engine || o.role == engineRoot:
		next.pending = inEngine
	case o.isProperty && (!a.surveys[0].properties[o.label] || !a.surveys[a.last()].properties[o.label]):
		// A name that comes or goes is a key, whatever it looks like.
		next.pending = anyKey
	case o.label != unnamed:
		next.pending = o.label
	}
	if o.role.isPlumbing() && next.pending == inEngine {
		return a.extend(next.base, inEngine), next
	} else if o.role.isPlumbing() {
		return a.extend(next.base, inStore), next
	}
	at = a.extend(next.base, next.pending)
	return at, cursor{base: at}
}

// extend returns the place under from. If the last two labels came up before, not long ago, the path
// runs along a list or down a tree, and the earlier place stands for this one.
func (a *atlas) extend(from uint32, label word) uint32 {
	const lookBack = 24
	if at, ok := a.steps[step{from, label}]; ok {
		return at
	}
	at := from
	for steps := 0; at != 0; at, steps = a.places[at].parent, steps+1 {
		if p := &a.places[at]; steps == lookBack {
			at = 0
		} else if p.label == label && a.places[p.parent].label == a.places[from].label {
			break
		}
	}
	if at == 0 {
		at = uint32(len(a.places))
		a.places = append(a.places, place{parent: from, label: label, isEngines: label == inEngine || a.places[from].role == engineRoot})
	}
	a.steps[step{from, label}] = at
	return at
}
