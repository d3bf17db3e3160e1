package leak

import (
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A word stands for a name. Surveys outlive their snapshots, and need only to know which names are equal.
type word uint32

const (
	unnamed  word = iota
	anyKey        // a property that is named by data
	inEngine      // held by V8 for its own ends
	inStore       // a backing store or a scope, counted beside its owner
)

var wordSeed = maphash.MakeSeed()

// inDocument is the shape of every DOM node that is not detached.
var inDocument = wordOf("attached")

func wordOf(name string) word { return word(maphash.String(wordSeed, name)) | 4 }

func (w word) and(next word) word { return (w*0x9e3779b1 + next) | 4 }

// role is the part that an object plays in a chain.
type role uint8

const (
	plain      role = iota
	collection      // an Array, a Map, a Set or a plain object
	blob            // a string or the owner of a buffer, which can grow without more objects
	store           // plumbing that belongs to its holder
	engine          // plumbing that V8 fills as the program warms up
	engineRoot
)

func (r role) isPlumbing() bool { return r == store || r == engine }

const nobody = math.MaxUint32

// object is one node of a snapshot, with the one reference that explains it.
type object struct {
	id uint32
	// holder is an index into the survey, or nobody.
	holder uint32
	label  word
	// class does not change in an object's life. shape tells plain objects apart, and may.
	class, shape word
	size         uint32
	role         role
	isProperty   bool
}

// survey is what is kept of a snapshot: the objects that the program holds, each after its holder.
type survey struct {
	objects []object
	// byID has an id in the upper half and an index in the lower, sorted.
	byID []uint64
	// properties are the names in use.
	properties map[word]bool
	// lengths are those of a few collections, by id, as the live isolate gave them.
	lengths map[uint32]int
}

// view is a survey that still has its snapshot.
type view struct {
	*survey
	graph *heapgraph.Graph
	paths *heapgraph.Paths
	// indexOf is by node, and nobody for one that the program does not hold.
	indexOf []uint32
}

func (v *view) node(index uint32) heapgraph.Node { return v.paths.Order()[index] }

func newView(g *heapgraph.Graph) *view {
	paths := g.Paths()
	order := paths.Order()
	v := &view{graph: g, paths: paths, indexOf: slices.Repeat([]uint32{nobody}, g.NodeCount()), survey: &survey{
		objects: make([]object, len(order)), byID: make([]uint64, len(order)), properties: map[word]bool{}, lengths: map[uint32]int{},
	}}
	for i, n := range order {
		v.indexOf[n], v.byID[i] = uint32(i), uint64(g.ID(n))<<32|uint64(i)
		o := &v.objects[i]
		*o = object{id: g.ID(n), holder: nobody, size: uint32(min(g.SelfSize(n), math.MaxUint32)), role: roleOf(g, n)}
		o.class, o.shape = classAndShape(g, n)
		e, held := paths.Via(n)
		if !held {
			o.role, o.label = plain, wordOf(paths.Words(n)[0])
			continue
		}
		o.holder = v.indexOf[g.From(e)]
		v.label(o, e)
	}
	slices.Sort(v.byID)
	return v
}

// label names the reference e to o as the program's source would, with no index and no key.
func (v *view) label(o *object, e heapgraph.Edge) {
	g, holder := v.graph, &v.objects[o.holder]
	switch kind := g.EdgeType(e); kind {
	case heapgraph.PropertyEdge:
		name := g.EdgeName(e)
		switch {
		case strings.Contains(name, "heapspy"):
			o.role = engineRoot
		case strings.ContainsAny(name[:max(len(name)-1, 0)], "0123456789") || name == "" || name[0]-'0' <= 9:
			o.label = anyKey
		default:
			o.label, o.isProperty = wordOf(name), true
			v.properties[o.label] = true
		}
	case heapgraph.ContextEdge:
		o.label = wordOf(g.EdgeName(e))
	case heapgraph.InternalEdge, heapgraph.ShortcutEdge:
		if name := g.EdgeName(e); !holder.role.isPlumbing() && !o.role.isPlumbing() && name != "" && name[0]-'0' > 9 {
			o.label = wordOf(name)
		}
	default:
	}
	// What native code holds has no name but its class.
	n := g.To(e)
	native := g.Type(n) == heapgraph.Native && !strings.HasPrefix(g.Name(n), "system / ")
	if o.label == unnamed && (native || g.Type(g.From(e)) == heapgraph.Synthetic) && o.role != engineRoot {
		o.label = o.shape
	}
}

// programRoots are those of V8's roots through which a program can keep something alive.
var programRoots = []string{"(GC roots)", "(Global handles)", "(Traced handles)", "(Eternal handles)", "(Stack roots)", "(Handle scope)", "(Micro tasks)"}

func roleOf(g *heapgraph.Graph, n heapgraph.Node) role {
	name := g.Name(n)
	switch kind := g.Type(n); {
	case kind == heapgraph.Code, kind == heapgraph.Shape:
		return engine
	case kind == heapgraph.Synthetic && strings.HasPrefix(name, "(") && !slices.Contains(programRoots, name):
		return engineRoot
	case kind == heapgraph.String:
		return blob
	case !g.Visible(n) && (strings.HasPrefix(name, "system / NativeContext") || strings.HasPrefix(name, "system / PrototypeInfo")):
		return engine
	case !g.Visible(n):
		return store
	case kind != heapgraph.Object:
		return plain
	case name == "ArrayBuffer":
		return blob
	case name == "Array", name == "Map", name == "Set", name == "Object":
		return collection
	}
	return plain
}

func classAndShape(g *heapgraph.Graph, n heapgraph.Node) (class, shape word) {
	const telltaleFields = 3
	switch kind := g.Type(n); kind {
	case heapgraph.String, heapgraph.ConsString, heapgraph.SlicedString:
		return wordOf("string"), wordOf("string")
	case heapgraph.Native:
		// Elements of all tags are one kind, so that a row of siblings is one list.
		if isDOM(g, n) && g.Detached(n) {
			return wordOf("native"), wordOf("detached")
		} else if isDOM(g, n) {
			return wordOf("native"), inDocument
		}
		return wordOf("native"), wordOf(g.Name(n))
	case heapgraph.Object, heapgraph.Closure, heapgraph.Synthetic:
		// A scope's name ends in an id, which does not last.
		name, _, _ := strings.Cut(g.Name(n), " / scope @")
		class = wordOf(name)
		shape = class
		first, end := g.EdgeRange(n)
		for e := first; name == "Object" && e < min(end, first+telltaleFields); e++ {
			if g.EdgeType(e) == heapgraph.PropertyEdge {
				shape = shape.and(wordOf(g.EdgeName(e)))
			}
		}
		return class, shape
	default:
		return word(kind) << 3, word(kind)<<3 | 4
	}
}

func isDOM(g *heapgraph.Graph, n heapgraph.Node) bool {
	if g.Type(n) != heapgraph.Native {
		return false
	}
	name := strings.TrimPrefix(g.Name(n), "Detached ")
	return strings.HasPrefix(name, "<") || name == "Text" || name == "Comment" ||
		strings.HasSuffix(name, "Element") && (strings.HasPrefix(name, "HTML") || strings.HasPrefix(name, "SVG"))
}

func (s *survey) find(id uint32) (index uint32, ok bool) {
	at, _ := slices.BinarySearch(s.byID, uint64(id)<<32)
	if at == len(s.byID) || uint32(s.byID[at]>>32) != id {
		return nobody, false
	}
	return uint32(s.byID[at]), true
}

// survivors gives each object's index in a later survey, or nobody. V8 starts its ids afresh when any
// client disconnects, as a Playwright script does. Then reliable is false, and none is matched.
func (s *survey) survivors(later *survey) (indexes []uint32, reliable bool) {
	indexes = slices.Repeat([]uint32{nobody}, len(s.objects))
	same, other, at := 0, 0, 0
	for _, entry := range s.byID {
		for at < len(later.byID) && later.byID[at]>>32 < entry>>32 {
			at++
		}
		if at == len(later.byID) || later.byID[at]>>32 != entry>>32 {
			continue
		}
		// An object at a dead one's address can inherit its id.
		if then, now := uint32(entry), uint32(later.byID[at]); s.objects[then].class == later.objects[now].class {
			indexes[then] = now
			same++
		} else {
			other++
		}
	}
	if other*20 > same {
		return slices.Repeat([]uint32{nobody}, len(s.objects)), false
	}
	return indexes, true
}
