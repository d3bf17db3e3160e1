package symbol

// maxNamesake is the size from which a script is a bundle, whose map lists its own namesakes.
const maxNamesake = 1 << 20

// FileName is equal for two scripts whose functions may want the same names. It is empty for
// a script whose names hold its whole path, or that has no path.
func FileName(url string) string {
	if isEvaluated(url) || OriginOfURL(url) != Own {
		return ""
	}
	return stem(locate(url).path)
}

// unsampledNamesakes makes a unit of each namesake, with a frame for every function in it.
func unsampledNamesakes(units []*unit) (others []*unit) {
	seen := map[*Script]bool{}
	for _, u := range units {
		if len(u.Namesakes) < 2 {
			continue
		}
		for _, s := range u.Namesakes {
			if !seen[s] && s.Source != "" && len(s.Source) < maxNamesake {
				seen[s] = true
				others = append(others, &unit{Script: s, unsampled: true})
			}
		}
	}
	return others
}

func (u *unit) addAllFunctions() {
	u.frames = []frame{{}}
	for _, f := range u.code.funcs {
		u.frames = append(u.frames, frame{name: f.Declared, at: u.code.position(f.Params)})
	}
}

// wantedBy lists, for each name that the units' functions want, the files that they are in.
func wantedBy(units []*unit) map[string][]string {
	paths, modules := map[string][]string{}, map[*file]string{}
	for _, u := range units {
		for _, s := range u.sites {
			if modules[s.file] == "" {
				modules[s.file] = s.file.module()
			}
			name := s.qualifier + modules[s.file] + "." + s.name
			paths[name] = append(paths[name], s.file.at.path)
		}
	}
	return paths
}
