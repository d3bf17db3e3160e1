package symbol

import "strings"

// recoverPositions places the frames of a script that V8 collected before it was read, as it does
// one that has run to its end. Such a frame has only its name, which is enough if no other function has it.
func (u *unit) recoverPositions() {
	var byName map[string][]position
	for i, f := range u.frames {
		if f.at.Line >= 0 || f.name == "" {
			continue
		}
		if byName == nil {
			byName = u.positionsByName()
		}
		if found := byName[lastWord(f.name)]; len(found) == 1 {
			u.frames[i].at = found[0]
		}
	}
}

func (u *unit) positionsByName() map[string][]position {
	byName := map[string][]position{}
	if u.code == nil {
		return byName
	}
	for _, f := range u.code.funcs {
		name := f.Declared
		if name == "" && len(f.Label) > 0 {
			name = f.Label[len(f.Label)-1].Text
		}
		byName[name] = append(byName[name], u.code.position(f.Params))
	}
	return byName
}

func lastWord(name string) string { return name[strings.LastIndexAny(name, ". ")+1:] }
