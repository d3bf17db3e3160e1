package heapgraph

import (
	"encoding/binary"
	"slices"
	"strings"
)

// A breed is a set of nodes that are sure to be of one class. It is a class,
// except that plain objects are one breed for each list of properties: their
// class depends on what else is in the heap.
type breed struct {
	classKey
	properties []string
	count      int
}

// classKey tells classes apart. Two constructors of one name differ in location.
type classKey struct {
	name     string
	location Location
	script   string
	line     int
}

// census sorts the nodes of a graph into breeds.
type census struct {
	breeds  []breed
	breedOf []uint32 // by node
}

// takeCensus takes over a column that has room for all nodes.
func (g *Graph) takeCensus(column []uint32) census {
	c := census{breedOf: column[:g.NodeCount()]}
	for kind := range g.typeNames {
		c.breeds = append(c.breeds, breed{classKey: classKey{name: g.typeClass(NodeType(kind))}})
	}
	type objectKey struct {
		name     uint32 // which tells the place too
		kind     NodeType
		detached bool
	}
	var objects memo[objectKey]
	var breedOfKey []uint32
	shapes := shapeFinder{g: g, census: &c, breeds: map[string]uint32{}}
	for i, kind := range g.nodeType {
		if kind != Object && kind != Native {
			c.breedOf[i] = uint32(kind)
			continue
		}
		n := Node(i)
		key := objectKey{g.nodeName[n], kind, g.Detached(n)}
		number, isNew := objects.number(key, key.name)
		if isNew {
			class := classKey{name: g.Class(n)}
			if kind == Object {
				class.location, _ = g.Location(n)
				class.script, class.line = g.Place(n)
			}
			breedOfKey = append(breedOfKey, uint32(len(c.breeds)))
			c.breeds = append(c.breeds, breed{classKey: class})
		}
		b := breedOfKey[number]
		if kind == Object && c.breeds[b].name == plainClass {
			b = shapes.breed(n, b)
		}
		c.breedOf[n] = b
		c.breeds[b].count++
	}
	return c
}

type shapeFinder struct {
	g         *Graph
	census    *census
	breeds    map[string]uint32
	key, last []byte
	lastBreed uint32
}

// breed returns the breed of a plain object, which but for its properties is base.
func (f *shapeFinder) breed(n Node, base uint32) uint32 {
	g := f.g
	f.key = binary.LittleEndian.AppendUint32(f.key[:0], base)
	for e := range g.Edges(n) {
		if g.edgeType[e] == PropertyEdge {
			f.key = binary.LittleEndian.AppendUint32(f.key, g.edgeName[e])
		}
	}
	if slices.Equal(f.key, f.last) {
		return f.lastBreed
	}
	number, known := f.breeds[string(f.key)]
	if !known {
		shape := breed{classKey: f.census.breeds[base].classKey, properties: make([]string, 0, len(f.key)/4)}
		for names := f.key[4:]; len(names) > 0; names = names[4:] {
			if name := g.strings.at(binary.LittleEndian.Uint32(names)); name != "__proto__" {
				shape.properties = append(shape.properties, name)
			}
		}
		number = uint32(len(f.census.breeds))
		f.breeds[string(f.key)] = number
		f.census.breeds = append(f.census.breeds, shape)
	}
	f.key, f.last = f.last, f.key
	f.lastBreed = number
	return number
}

// classList numbers classes, perhaps across several graphs.
type classList struct {
	keys    []classKey
	numbers memo[classKey]
}

// classify returns the class of each breed, with plain objects named from names.
func (l *classList) classify(breeds []breed, names *shapeNames) []uint32 {
	classes := make([]uint32, len(breeds))
	for i, b := range breeds {
		if b.properties != nil {
			b.name = names.best(b.properties)
		}
		number, isNew := l.numbers.number(b.classKey, uint32(len(b.name)))
		classes[i] = number
		if isNew {
			b.name = strings.Clone(b.name)
			l.keys = append(l.keys, b.classKey)
		}
	}
	return classes
}
