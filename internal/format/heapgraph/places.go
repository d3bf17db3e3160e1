package heapgraph

// Half of a heap's nodes have a Location, and a column for it would add a twentieth to the memory. But a node's
// place nearly follows from its name. So each pair of a name and a place gets a string of its own, after all
// the others, and a node that has a place is given that string as its name.

// A Location is where a function, or an object's constructor, starts.
// Line and Column count from 0.
type Location struct{ ScriptID, Line, Column uint32 }

// Location returns the place of the function n, or of n's constructor.
func (g *Graph) Location(n Node) (Location, bool) {
	if place := g.place(n); place != 0 {
		return g.locations[place-1], true
	}
	return Location{}, false
}

// place returns 1 more than the index of n's location, or 0.
func (g *Graph) place(n Node) uint32 {
	if name := g.nodeName[n]; name >= g.firstPlacedName {
		return g.placeOfName[name-g.firstPlacedName]
	}
	return 0
}

type placedName struct{ name, place uint32 }

// placedNames collects the pairs while the strings are not all known.
type placedNames struct {
	numbers memo[placedName]
	list    []placedName
}

// isPlaced marks a node's name that is, until finish, an index into the list.
const isPlaced = 1 << 31

// add leaves a node that has a place already as it is.
func (p *placedNames) add(g *Graph, n Node, place uint32) {
	pair := placedName{g.nodeName[n], place}
	if pair.name&isPlaced != 0 {
		return
	}
	number, isNew := p.numbers.number(pair, pair.name+pair.place*37)
	if isNew {
		p.list = append(p.list, pair)
	}
	g.nodeName[n] = isPlaced | number
}

func (p *placedNames) finish(g *Graph) {
	g.firstPlacedName = uint32(g.strings.count())
	for _, pair := range p.list {
		g.strings.add([]byte(g.strings.at(pair.name)))
		g.placeOfName = append(g.placeOfName, pair.place)
	}
	for n, name := range g.nodeName {
		if name&isPlaced != 0 {
			g.nodeName[n] = g.firstPlacedName + name&^isPlaced
		}
	}
}
