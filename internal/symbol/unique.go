package symbol

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// A fileID is the same for one file that two bundles or two isolates hold.
type fileID struct {
	path, digest string
	// serial keeps apart evaluated scripts whose text is lost.
	serial int
}

// An identity is the same for the frames of one function.
type identity struct {
	fileID
	name string
	// line and column are set only where the name may be another function's too.
	line   int
	column int32
}

// A claim is a function that wants a name.
type claim struct {
	identity
	Function
	whole     bool
	qualifier string
}

// nameSites gives each function its file, and a name that no other has. The outcome does not
// depend on the order of the frames. wanted is from wantedBy.
func nameSites(units []*unit, wanted map[string][]string, shelf *shelf) map[site]*Function {
	ids, files := map[*file]fileID{}, map[fileID]*file{}
	claims, functions := map[identity]*claim{}, map[site]*Function{}
	for serial, u := range units {
		for _, s := range u.sites {
			id, ok := ids[s.file]
			if !ok {
				id = fileID{path: s.file.at.path, digest: digest(s.file.text)}
				if id.path == "" && s.file.text == "" {
					id.serial = serial
				}
				ids[s.file], files[id] = id, cmp.Or(files[id], s.file)
			}
			key := identity{fileID: id, name: s.name}
			if s.guessed || s.name == topLevel || s.file.text == "" {
				key.line, key.column = s.line, s.column
			}
			if claims[key] == nil {
				claims[key] = &claim{identity: key, Function: Function{Line: s.line}, whole: s.whole}
			}
			claims[key].qualifier = max(claims[key].qualifier, s.qualifier)
			functions[s] = &claims[key].Function
		}
	}

	sorted := slices.SortedFunc(maps.Values(claims), func(a, b *claim) int {
		return cmp.Or(cmp.Compare(a.path, b.path), a.Line-b.Line, cmp.Compare(a.column, b.column),
			cmp.Compare(a.digest, b.digest), a.serial-b.serial, cmp.Compare(a.name, b.name), a.line-b.line)
	})
	placed, modules, rivals := map[fileID]string{}, map[fileID]string{}, map[string][]*claim{}
	for _, c := range sorted {
		f := files[c.fileID]
		if _, ok := placed[c.fileID]; !ok {
			placed[c.fileID] = shelf.place(f)
			modules[c.fileID] = f.module()
		}
		c.File, c.Name = placed[c.fileID], c.qualifier+modules[c.fileID]+"."+c.name
		c.Package = f.pkg
		if c.whole {
			c.Name = c.name
		}
		rivals[c.Name] = append(rivals[c.Name], c)
	}
	for name, group := range rivals {
		qualify(group, wanted[name])
	}
	number(sorted)
	return functions
}

// qualify puts folders before a name that functions of several files want.
func qualify(rivals []*claim, others []string) {
	if len(rivals)+len(others) == 1 || rivals[0].whole {
		return
	}
	paths := make([]string, len(rivals))
	for i, c := range rivals {
		paths[i] = c.path
	}
	for i, prefix := range qualifiers(append(paths, others...))[:len(rivals)] {
		rivals[i].Name = prefix + rivals[i].Name
	}
}

// number appends _2 and so on to the names that are still shared.
func number(claims []*claim) {
	counts := map[string]int{}
	var later []*claim
	for _, c := range claims {
		if counts[c.Name] > 0 {
			later = append(later, c)
		}
		counts[c.Name] = 1
	}
	for _, c := range later {
		wanted := c.Name
		for counts[c.Name] > 0 {
			counts[wanted]++
			c.Name = wanted + "_" + strconv.Itoa(counts[wanted])
		}
		counts[c.Name] = 1
	}
}
