package symbol

import (
	"context"
	"regexp"
	"strings"
)

var (
	templateArguments = regexp.MustCompile(`\b<[^<>]*>`)
	// standardName may have a return type before it, and Rust writes a trait's method as <Type as Trait>::method.
	standardName = regexp.MustCompile(`^(?:<|[^(<]* )?(?:std|core|alloc|hashbrown)::[^ ]*(?: as |$)`)
)

// isStandardLibrary knows the containers of C++ and Rust, which are compiled into the program's own module.
func isStandardLibrary(name string) bool {
	if !strings.Contains(name, "::") {
		return false
	}
	for templateArguments.MatchString(name) {
		name = templateArguments.ReplaceAllString(name, "")
	}
	head, _, _ := strings.Cut(name, "(")
	return standardName.MatchString(head)
}

// fitsModule tells whether positions from a map were made for this module. By chance, about half would fit.
func (u *unit) fitsModule(positions []position) bool {
	wrong := 0
	for _, p := range positions {
		if !u.IsInstruction(int(p.Column)) {
			wrong++
		}
	}
	return wrong <= 1+len(positions)/5
}

// resolveWasm finds the file and line of functions that have their names already.
func (u *unit) resolveWasm(ctx context.Context, index mapIndex) {
	u.reader = reader{local: !u.Remote, fetch: u.Fetch}
	m, module := u.findMap(ctx, index), &file{at: u.at}
	if u.at.isFile() && u.reader.local {
		module.disk = u.at.disk()
	}
	u.sites = make([]site, len(u.frames))
	for i, f := range u.frames {
		u.sites[i] = site{file: module, name: f.name, whole: true}
		if m == nil {
			continue
		}
		// The segment that covers a function's first byte may be the last of the function before.
		if own := m.mapped(nil, m.Between(f.at, position{Column: max(f.end-1, f.at.Column)})); len(own) > 0 {
			u.sites[i].file = m.original(ctx, own[0].Source).file
			u.sites[i].line = int(own[0].Original.Line) + 1
		}
	}
}
