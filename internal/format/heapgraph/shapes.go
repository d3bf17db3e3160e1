package heapgraph

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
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
func commonShapes(breeds []breed) []shapeName {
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
			at, byName[shape.name] = len(shapes), len(shapes)
			shapes = append(shapes, shape)
		}
		shapes[at].count += b.count
	}
	shapes = slices.DeleteFunc(shapes, func(s shapeName) bool { return s.count < minShapeCount || s.count*shapeOneInMany < total })
	slices.SortStableFunc(shapes, func(a, b shapeName) int { return cmp.Compare(b.count, a.count) })
	return shapes
}

func proposeName(properties []string) shapeName {
	var words []string
	length := len("{")
	for _, word := range properties {
		if strings.ContainsAny(word, `,'"{}`) {
			word = strconv.Quote(word)
		}
		for _, r := range word {
			length += utf16.RuneLen(r)
		}
		if len(words) > 0 {
			if length > maxShapeName {
				break
			}
			length += len(", ")
		}
		words = append(words, word)
	}
	return shapeName{name: "{" + strings.Join(words, ", ") + "}", properties: properties[:len(words)]}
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
