// Package viewer serves pprof's own web UI for one profile, with no Go installed.
package viewer

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/google/pprof/driver"
	pprof "github.com/google/pprof/profile"
)

// Home is the page to open on. Unlike pprof's own first page, it needs no Graphviz.
const Home = "/ui/flamegraph"

// Handler serves pprof's pages under /ui/. The source view reads from the folders of sourcePath.
func Handler(encoded []byte, sourcePath string) (http.Handler, error) {
	shown, err := pprof.ParseData(encoded)
	if err != nil {
		return nil, fmt.Errorf("the pprof data is truncated or damaged (%w); copy or record it again", err)
	}
	pages := http.NewServeMux()
	// Without a trim_path, pprof cuts a path at any folder that is named like the current one.
	args := []string{"-http=localhost:1", "-no_browser", "-symbolize=none", "-trim_path=/nonexistent", "-source_path=" + sourcePath, "heap"}
	err = driver.PProf(&driver.Options{
		Flagset: &flags{flag.NewFlagSet("pprof", flag.ContinueOnError), args},
		Fetch:   fetcher{shown},
		UI:      quiet{},
		Obj:     noBinaries{},
		HTTPServer: func(args *driver.HTTPServerArgs) error {
			for path, handler := range args.Handlers {
				if path == "/" {
					path = "/{$}"
				}
				pages.Handle("/ui"+path, http.StripPrefix("/ui", handler))
			}
			return nil
		},
	})
	if err != nil {
		return nil, fmt.Errorf("pprof cannot show this profile: %w", err)
	}
	pages.Handle("/{$}", http.RedirectHandler(Home, http.StatusFound))
	return pages, nil
}

// fetcher gives pprof the profile from memory. With no source named, pprof saves no copy of it.
type fetcher struct{ shown *pprof.Profile }

func (f fetcher) Fetch(string, time.Duration, time.Duration) (*pprof.Profile, string, error) {
	return f.shown, "", nil
}

// flags gives pprof its command line.
type flags struct {
	*flag.FlagSet
	args []string
}

func (f *flags) StringList(name, value, usage string) *[]*string {
	return &[]*string{f.String(name, value, usage)}
}
func (f *flags) ExtraUsage() string   { return "" }
func (f *flags) AddExtraUsage(string) {}

func (f *flags) Parse(func()) []string {
	_ = f.FlagSet.Parse(f.args)
	return f.Args()
}

// quiet drops pprof's terminal output. Its errors also appear on the page.
type quiet struct{}

func (quiet) ReadLine(string) (string, error)     { return "", io.EOF }
func (quiet) Print(...any)                        {}
func (quiet) PrintErr(...any)                     {}
func (quiet) IsTerminal() bool                    { return false }
func (quiet) WantBrowser() bool                   { return false }
func (quiet) SetAutoComplete(func(string) string) {}

// noBinaries keeps pprof from taking heapspy itself for the program that was profiled.
type noBinaries struct{}

var errNoBinary = errors.New("a heap profile of JavaScript has no binary")

func (noBinaries) Open(string, uint64, uint64, uint64, string) (driver.ObjFile, error) {
	return nil, errNoBinary
}

func (noBinaries) Disasm(string, uint64, uint64, bool) ([]driver.Inst, error) {
	return nil, errNoBinary
}
