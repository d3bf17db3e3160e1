package symbol

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
)

// load finds the script's text, and whether it is on this disk.
func (u *unit) load(ctx context.Context, index mapIndex) {
	onDisk := u.isOnDisk()
	// A tab or a container that runs the very text that is on this disk has its map here too.
	u.reader = reader{local: !u.Remote || onDisk, fetch: u.Fetch}
	if u.Source != "" {
		u.code = newCode(newText(u.Source), "")
	} else {
		u.findText(ctx, index)
		isLocalFile := u.at.isFile() && u.reader.local
		onDisk = isLocalFile && (u.code == nil || holds(u.at.disk(), u.code.string))
	}
	u.file = &file{at: u.at.masked()}
	if isLibrary(u.at.path) {
		u.file.installed = &u.reader
	}
	if onDisk {
		u.file.disk = u.at.disk()
	}
	if u.code != nil {
		u.file.text = u.code.string
	}
}

// isOnDisk tells whether the text from the target is that of the file of its path on this disk.
func (u *unit) isOnDisk() bool {
	if u.Source == "" || !u.at.isFile() {
		return false
	}
	if holds(u.at.disk(), u.Source) {
		return true
	}
	return u.inline() && u.inPageOnDisk()
}

// isWebFile tells whether the script may be asked for again. Asking for a page could repeat what it did.
func (u *unit) isWebFile() bool { return u.at.isWeb() && !u.at.isPage() && !u.inline() }

// findText looks for the text that the target did not give: where the script is, and then beside the user's maps.
func (u *unit) findText(ctx context.Context, index mapIndex) {
	if u.inline() || u.at.isPage() || path.Ext(u.at.path) == ".wasm" {
		return
	}
	changed := u.tryText(ctx, u.reader, u.at)
	for _, at := range index.candidates(u.at, "") {
		if u.code != nil {
			break
		}
		differs := u.tryText(ctx, reader{local: true}, at.resolve(path.Base(u.at.path)))
		if differs {
			changed = true
			u.refuted = append(u.refuted, at)
		}
	}
	if changed && u.code == nil {
		u.warn("%s is not the text that ran: it has changed, or a loader compiled it; "+
			"its names are V8's, and its lines may be off", u.title())
	}
}

// tryText takes a file as the script's text if three quarters of the frames are found in it.
func (u *unit) tryText(ctx context.Context, from reader, at location) (differs bool) {
	data, err := from.read(ctx, at)
	if err != nil {
		return false
	}
	u.code = newCode(newText(string(data)), at.path)
	missed := 0
	for _, f := range u.frames {
		if f.at.Line >= 0 && !f.isTopLevel() && u.find(f) < 0 {
			missed++
		}
	}
	if missed > len(u.frames)/4 {
		u.code = nil
	}
	return u.code == nil
}

// inline tells whether the script is part of an HTML page.
func (u *unit) inline() bool { return u.StartLine > 0 || u.StartColumn > 0 }

func (u *unit) inPageOnDisk() bool {
	data, err := readFile(u.at.disk())
	if err != nil {
		return false
	}
	page := newText(strings.ReplaceAll(string(data), "\r\n", "\n"))
	start := page.offset(position{Line: int32(u.StartLine), Column: int32(u.StartColumn)})
	return start >= 0 && strings.HasPrefix(page.string[start:], u.Source)
}

// composePages puts the inline scripts of each page at their lines in one text. V8 does not have
// the markup between them.
func composePages(units []*unit) {
	pages := map[location][]*unit{}
	for _, u := range units {
		if u.inline() && u.Source != "" && u.StartLine < maxFile {
			pages[u.at] = append(pages[u.at], u)
		}
	}
	for _, scripts := range pages {
		slices.SortFunc(scripts, func(a, b *unit) int {
			return cmp.Or(a.StartLine-b.StartLine, a.StartColumn-b.StartColumn, cmp.Compare(a.Source, b.Source))
		})
		// Scripts that overlap are from another load of the page, and make another text.
		for len(scripts) > 0 {
			scripts = composePage(scripts)
		}
	}
}

// composePage makes one text of sorted scripts, and returns those that overlap the ones in it.
func composePage(scripts []*unit) (overlapping []*unit) {
	var page strings.Builder
	var placed []*unit
	line := 0
	for _, u := range scripts {
		if u.StartLine < line {
			overlapping = append(overlapping, u)
			continue
		}
		page.WriteString(strings.Repeat("\n", u.StartLine-line) + u.Source + " ")
		placed = append(placed, u)
		line = u.StartLine + strings.Count(u.Source, "\n")
	}
	for _, u := range placed {
		u.file.page = page.String()
	}
	return overlapping
}
