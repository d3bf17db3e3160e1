package scripts

import (
	"cmp"
	"slices"

	"github.com/heapspy/heapspy/internal/symbol"
)

// maxNamesakes bounds the scripts of one name that are read although no frame lies in them.
const maxNamesakes = 500

// linkNamesakes fills in Script.Namesakes for the refs' scripts, and returns the refs of those namesakes.
func (c *Catalog) linkNamesakes(refs []Ref) (others []Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byName := map[string][]Ref{}
	for id, a := range c.announced {
		if name := symbol.FileName(a.URL); name != "" {
			byName[name] = append(byName[name], Ref{ID: id, URL: a.URL})
		}
	}
	linked := map[string][]*symbol.Script{}
	for _, ref := range refs {
		name := symbol.FileName(c.announced[ref.ID].URL)
		group := byName[name]
		if len(group) < 2 {
			continue
		}
		if linked[name] == nil {
			for _, other := range onePerURL(group) {
				linked[name] = append(linked[name], c.entry(other).script)
				others = append(others, other)
			}
		}
		c.entry(ref).script.Namesakes = linked[name]
	}
	return others
}

// onePerURL picks the same scripts in every run.
func onePerURL(refs []Ref) []Ref {
	slices.SortFunc(refs, func(a, b Ref) int { return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.ID, b.ID)) })
	return slices.CompactFunc(refs[:min(len(refs), maxNamesakes)], func(a, b Ref) bool { return a.URL == b.URL })
}
