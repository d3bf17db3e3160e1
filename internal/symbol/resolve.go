package symbol

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// fetchBudget bounds all fetching together: names are worth less than the recording.
	fetchBudget = 45 * time.Second
	// workers is how many scripts are read at once, as a browser would.
	workers     = 6
	maxWarnings = 3
)

// Resolve names the frames. Two different functions never share a name. It
// cannot fail: what is missing or broken gives a plainer name and a warning.
func Resolve(ctx context.Context, frames []Frame, options Options) Result {
	ctx, cancel := context.WithTimeout(ctx, fetchBudget)
	defer cancel()
	units, unitOf := gather(frames)
	indexInUnit := make([]int, len(frames))
	for i, f := range frames {
		if u := unitOf[f.Script]; u != nil {
			indexInUnit[i] = u.add(f)
		}
	}
	maps, warnings := indexMaps(options.MapDirs)
	unsampled := unsampledNamesakes(units)
	resolveAll(ctx, slices.Concat(units, unsampled), maps)

	composePages(units)
	files := newFilePlacer(options.Root)
	findPackages(ctx, units, files.root)
	functions := nameSites(units, wantedBy(unsampled), files)
	result := Result{Functions: make([]Function, len(frames)), Calls: map[int]*Call{}, Sources: files.sources}
	for i, f := range frames {
		if u := unitOf[f.Script]; u != nil {
			s := u.sites[indexInUnit[i]]
			result.Functions[i] = *functions[s]
			if s.call != nil {
				result.Calls[i] = s.call
			}
		} else {
			result.Functions[i] = fileless(f)
		}
	}
	result.Warnings = summarize(units, warnings, options.MapDirs)
	return result
}

func resolveAll(ctx context.Context, units []*unit, maps mapIndex) {
	for _, u := range units {
		if !isEvaluated(u.URL) {
			u.at = locate(u.URL)
		}
	}
	noteSameNamed(units)
	var group sync.WaitGroup
	slots := make(chan struct{}, workers)
	for _, u := range units {
		slots <- struct{}{}
		group.Go(func() {
			u.resolve(ctx, maps)
			<-slots
		})
	}
	group.Wait()
}

// A unitKey is equal for scripts that are the same code.
type unitKey struct {
	url, source  string
	line, column int
	// alone keeps apart evaluated scripts of which nothing is known.
	alone *Script
	// mapURL keeps apart Wasm modules, which have no text.
	mapURL string
}

func keyOf(s *Script) unitKey {
	key := unitKey{url: s.URL, source: s.Source, line: s.StartLine, column: s.StartColumn}
	if s.URL == "" && s.Source == "" {
		key.alone = s
	}
	if s.Wasm {
		key.mapURL = s.SourceMapURL
	}
	return key
}

// gather makes one unit of the scripts that have the same URL and text. heapspy's own scripts get none.
func gather(frames []Frame) (units []*unit, unitOf map[*Script]*unit) {
	var withText, withoutText []*Script
	for _, f := range frames {
		switch s := f.Script; {
		case s == nil || strings.HasPrefix(s.URL, OwnScheme):
		case s.Source != "":
			withText = append(withText, s)
		default:
			withoutText = append(withoutText, s)
		}
	}
	unitOf = map[*Script]*unit{}
	known := map[unitKey]*unit{}
	// Scripts with text go first, to lend it to those of an isolate that ended unread.
	for _, s := range slices.Concat(withText, withoutText) {
		if unitOf[s] != nil {
			continue
		}
		key := keyOf(s)
		if known[key] == nil {
			known[key] = &unit{Script: s, index: map[frame]int{}}
			units = append(units, known[key])
		}
		unitOf[s] = known[key]
		key.source = ""
		if known[key] == nil {
			known[key] = unitOf[s]
		}
	}
	return units, unitOf
}

// summarize keeps warnings few, however many scripts have the same trouble.
func summarize(units []*unit, warnings, mapDirs []string) []string {
	warnings = append(warnings, fileWarnings(units)...)
	usedMapDirs := slices.ContainsFunc(units, func(u *unit) bool { return u.usedMapDirs })
	mapDirsWereInVain := len(mapDirs) > 0 && len(units) > 0 && !usedMapDirs
	if mapDirsWereInVain && len(warnings) == 0 {
		folders := strings.Join(mapDirs, " or ")
		warnings = append(warnings, fmt.Sprintf("no source map in %s was used; that of app.js must be named app.js.map", folders))
	}
	return append(warnings, minifiedWarning(units)...)
}

func fileWarnings(units []*unit) (warnings []string) {
	for _, u := range units {
		warnings = append(warnings, u.warnings...)
	}
	slices.Sort(warnings)
	warnings = slices.Compact(warnings)
	if len(warnings) <= maxWarnings {
		return warnings
	}
	shown := warnings[:maxWarnings-1]
	return append(shown, fmt.Sprintf("%d more files have such trouble with their text or source map", len(warnings)-len(shown)))
}

func minifiedWarning(units []*unit) []string {
	var titles []string
	for _, u := range units {
		if u.lacksMap && !isLibrary(u.at.path) {
			titles = append(titles, u.title())
		}
	}
	slices.Sort(titles)
	titles = slices.Compact(titles)
	switch len(titles) {
	case 0:
		return nil
	case 1:
		return []string{titles[0] + " is minified and has no source map; give one with --source-maps DIR"}
	}
	const many = "%d scripts, such as %s, are minified and have no source map; give them with --source-maps DIR"
	return []string{fmt.Sprintf(many, len(titles), titles[0])}
}
