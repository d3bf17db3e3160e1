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
			slices.SortFunc(group, func(a, b Ref) int { return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.ID, b.ID)) })
			for _, other := range slices.CompactFunc(group[:min(len(group), maxNamesakes)], func(a, b Ref) bool { return a.URL == b.URL }) {
				linked[name], others = append(linked[name], c.entry(other).script), append(others, other)
			}
		}
		c.entry(ref).script.Namesakes = linked[name]
	}
	return others
}
