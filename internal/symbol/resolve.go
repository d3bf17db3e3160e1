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
	result := Result{Functions: make([]Function, len(frames))}
	units, unitOf := gather(frames)
	indexes := make([]int, len(frames))
	for i, f := range frames {
		if u := unitOf[f.Script]; u != nil {
			indexes[i] = u.add(f)
		}
	}

	index, warnings := indexMaps(options.MapDirs)
	var group sync.WaitGroup
	slots := make(chan struct{}, workers)
	others := bystanders(units)
	all := slices.Concat(units, others)
	for _, u := range all {
		if !isEvaluated(u.URL) {
			u.at = locate(u.URL)
		}
	}
	noteRivals(all)
	for _, u := range all {
		slots <- struct{}{}
		group.Go(func() {
			u.resolve(ctx, index)
			<-slots
		})
	}
	group.Wait()

	composePages(units)
	shelf := newShelf(options.Root)
	findPackages(ctx, units, shelf.root)
	functions := nameSites(units, wantedBy(others), shelf)
	for i, f := range frames {
		if u := unitOf[f.Script]; u != nil {
			result.Functions[i] = *functions[u.sites[indexes[i]]]
		} else {
			result.Functions[i] = fileless(f)
		}
	}
	result.Sources = shelf.sources
	result.Warnings = summarize(units, warnings, options.MapDirs)
	return result
}

// gather makes one unit of the scripts that have the same URL and text.
func gather(frames []Frame) (units []*unit, unitOf map[*Script]*unit) {
	type key struct {
		url, source  string
		line, column int
		// alone keeps apart evaluated scripts of which nothing is known.
		alone  *Script
		mapURL string
	}
	unitOf, known := map[*Script]*unit{}, map[key]*unit{}
	// Scripts with text go first, to lend it to those of an isolate that ended unread.
	for _, withText := range []bool{true, false} {
		for _, f := range frames {
			s := f.Script
			if s == nil || unitOf[s] != nil || (s.Source != "") != withText || strings.HasPrefix(s.URL, OwnScheme) {
				continue
			}
			k := key{url: s.URL, source: s.Source, line: s.StartLine, column: s.StartColumn}
			if s.URL == "" && !withText {
				k.alone = s
			}
			if s.Wasm {
				k.mapURL = s.SourceMapURL
			}
			u := known[k]
			if u == nil {
				u = &unit{Script: s, index: map[frame]int{}}
				units, known[k] = append(units, u), u
				if k.source = ""; known[k] == nil {
					known[k] = u
				}
			}
			unitOf[s] = u
		}
	}
	return units, unitOf
}

// summarize keeps warnings few, however many scripts have the same trouble.
func summarize(units []*unit, warnings, mapDirs []string) []string {
	var broken, minified []string
	usedMapDirs := false
	for _, u := range units {
		broken, usedMapDirs = append(broken, u.warnings...), usedMapDirs || u.usedMapDirs
		if u.lacksMap && !isLibrary(u.at.path) {
			minified = append(minified, u.title())
		}
	}
	slices.Sort(broken)
	if broken = slices.Compact(broken); len(broken) > maxWarnings {
		broken = append(broken[:maxWarnings-1], fmt.Sprintf("%d more files have such trouble with their text or source map", len(broken)-maxWarnings+1))
	}
	if len(mapDirs) > 0 && !usedMapDirs && len(warnings)+len(broken) == 0 && len(units) > 0 {
		warnings = append(warnings, fmt.Sprintf("no source map in %s was used; that of app.js must be named app.js.map", strings.Join(mapDirs, " or ")))
	}
	warnings = append(warnings, broken...)
	slices.Sort(minified)
	switch minified = slices.Compact(minified); len(minified) {
	case 0:
	case 1:
		warnings = append(warnings, fmt.Sprintf("%s is minified and has no source map; give one with --source-maps DIR", minified[0]))
	default:
		warnings = append(warnings, fmt.Sprintf("%d scripts, such as %s, are minified and have no source map; give them with --source-maps DIR", len(minified), minified[0]))
	}
	return warnings
}
