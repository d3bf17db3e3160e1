package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)(\.(md|txt))?$`)

// licenceNotices joins the notices of Go and of every package that is linked in. A package deep in a
// module may have its own, as the scripts in pprof's pages do.
func licenceNotices(system, arch string) ([]byte, error) {
	const row = `{{if .Standard}}Go|{{.Root}}|{{.Dir}}{{else if not .Module.Main}}{{.Module.Path}}@{{.Module.Version}}|{{.Module.Dir}}|{{.Dir}}{{end}}`
	rows, err := goFor(system, arch, "list", "-deps", "-f", row, product)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for row := range strings.SplitSeq(rows, "\n") {
		fields := strings.Split(row, "|")
		module, top, found := fields[0], fields[1], false
		for dir := fields[2]; len(dir) >= len(top); dir = filepath.Dir(dir) {
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				if path := filepath.Join(dir, entry.Name()); noticeName.MatchString(entry.Name()) {
					paths[module+filepath.ToSlash(path[len(top):])], found = path, true
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("%s has no licence file", module)
		}
	}
	notices := bytes.NewBufferString("heapspy contains the following software, under these terms.\n")
	for _, title := range slices.Sorted(maps.Keys(paths)) {
		text, err := os.ReadFile(paths[title])
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(notices, "\n==== %s ====\n\n%s", title, text)
	}
	return notices.Bytes(), nil
}
