package heapgraph

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/heapspy/heapspy/internal/mask"
)

// Half of a heap can be plain objects, and "Object" says nothing of them. As in
// DevTools, they are named after the lists of properties that are common.
const (
	plainClass = "Object"

	maxShapeName   = 120
	minShapeCount  = 2
	shapeOneInMany = 1000
)

// A shapeName is a name such as {product, quantity}.
type shapeName struct {
	name       string
	properties []string
	count      int
}

// commonShapes returns the names that enough plain objects propose, commonest first.
func commonShapes(breeds []breed, policy mask.Policy) []shapeName {
	var shapes []shapeName
	total, byName := 0, map[string]int{}
	for _, b := range breeds {
		if b.properties == nil {
			continue
		}
		total += b.count
		if len(b.properties) == 0 {
			continue
		}
		shape := proposeName(b.properties)
		at, known := byName[shape.name]
		if !known {
			at = len(shapes)
			byName[shape.name] = at
			shapes = append(shapes, shape)
		}
		shapes[at].count += b.count
	}
	shapes = slices.DeleteFunc(shapes, func(s shapeName) bool { return s.count < minShapeCount || s.count*shapeOneInMany < total })
	slices.SortStableFunc(shapes, func(a, b shapeName) int { return cmp.Compare(b.count, a.count) })
	for i, shape := range shapes {
		shapes[i].name = braced(shape.properties, policy)
	}
	return shapes
}

// proposeName takes as many properties as fit in a name.
func proposeName(properties []string) shapeName {
	length := len("{")
	for i, property := range properties {
		for _, r := range quoteProperty(property) {
			length += utf16.RuneLen(r)
		}
		if i == 0 {
			continue
		}
		if length > maxShapeName {
			properties = properties[:i]
			break
		}
		length += len(", ")
	}
	return shapeName{name: braced(properties, mask.Policy{ShowKeys: true}), properties: properties}
}

func braced(properties []string, policy mask.Policy) string {
	words := make([]string, len(properties))
	for i, property := range properties {
		words[i] = quoteProperty(policy.Key(property))
	}
	return "{" + strings.Join(words, ", ") + "}"
}

func quoteProperty(property string) string {
	if strings.ContainsAny(property, `,'"{}`) {
		return strconv.Quote(property)
	}
	return property
}

// shapeNames finds the name that suits a plain object best.
type shapeNames struct {
	shapes []shapeName
	// byProperty lists each shape under its rarest property. Every property of a shape has an entry.
	byProperty map[string][]int
	has        map[string]int // the call of best that last saw each property
	calls      int
}

func newShapeNames(shapes []shapeName) *shapeNames {
	s := &shapeNames{shapes: shapes, byProperty: map[string][]int{}, has: map[string]int{}}
	uses := map[string]int{}
	for _, shape := range shapes {
		for _, property := range shape.properties {
			uses[property]++
			s.byProperty[property] = nil
		}
	}
	for i, shape := range shapes {
		rarest := slices.MinFunc(shape.properties, func(a, b string) int { return uses[a] - uses[b] })
		s.byProperty[rarest] = append(s.byProperty[rarest], i)
	}
	return s
}

// best returns the name with the most properties, all of which the object has.
// Of two as long it is the commoner.
func (s *shapeNames) best(properties []string) string {
	s.calls++
	var candidates []int
	for _, property := range properties {
		if listed, used := s.byProperty[property]; used {
			s.has[property] = s.calls
			candidates = append(candidates, listed...)
		}
	}
	slices.Sort(candidates)
	best := shapeName{name: plainClass}
	for _, i := range candidates {
		shape := s.shapes[i]
		if len(shape.properties) > len(best.properties) &&
			!slices.ContainsFunc(shape.properties, func(p string) bool { return s.has[p] != s.calls }) {
			best = shape
		}
	}
	return best.name
}
