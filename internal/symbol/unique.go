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
func nameSites(units []*unit, wanted map[string][]string, placer *filePlacer) map[site]*Function {
	claims, files, functions := claimSites(units)
	placed, modules := map[fileID]string{}, map[fileID]string{}
	byName := map[string][]*claim{}
	for _, c := range claims {
		f := files[c.fileID]
		if _, ok := placed[c.fileID]; !ok {
			placed[c.fileID] = placer.place(f)
			modules[c.fileID] = f.module()
		}
		c.File = placed[c.fileID]
		c.Package = f.pkg
		c.Name = c.name
		if !c.whole {
			c.Name = c.qualifier + modules[c.fileID] + "." + c.name
		}
		byName[c.Name] = append(byName[c.Name], c)
	}
	for name, rivals := range byName {
		qualify(rivals, wanted[name])
	}
	number(claims)
	return functions
}

// claimSites makes one claim of the sites that are the same function, and sorts the claims by their place.
func claimSites(units []*unit) ([]*claim, map[fileID]*file, map[site]*Function) {
	ids, files := map[*file]fileID{}, map[fileID]*file{}
	claims, functions := map[identity]*claim{}, map[site]*Function{}
	for serial, u := range units {
		for _, s := range u.sites {
			id, known := ids[s.file]
			if !known {
				id = idOf(s.file, serial)
				ids[s.file] = id
				files[id] = cmp.Or(files[id], s.file)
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
	return slices.SortedFunc(maps.Values(claims), compareClaims), files, functions
}

func idOf(f *file, serial int) fileID {
	id := fileID{path: f.at.path, digest: digest(f.text)}
	if id.path == "" && f.text == "" {
		id.serial = serial
	}
	return id
}

func compareClaims(a, b *claim) int {
	return cmp.Or(cmp.Compare(a.path, b.path), a.Line-b.Line, cmp.Compare(a.column, b.column),
		cmp.Compare(a.digest, b.digest), a.serial-b.serial, cmp.Compare(a.name, b.name), a.line-b.line)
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
