package explorer

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
)

// These routes are for the embedded pages alone, and change with them. page/types.d.ts has their answers.

const (
	pageLength   = 50
	holdersShown = 12
)

type fileJSON struct {
	Name     string     `json:"name"`
	HasHeap  bool       `json:"has_heap"`
	Masked   bool       `json:"masked"`
	Warnings []string   `json:"warnings"`
	Leaks    *leaksJSON `json:"leaks"`
}

type leaksJSON struct {
	Headline string      `json:"headline"`
	Tone     report.Tone `json:"tone"`
	Result   any         `json:"result"`
}

func addAPI(routes *http.ServeMux, view *command.View, o Options) {
	file := fileJSON{Name: filepath.Base(o.File), HasHeap: view.Heap != nil, Masked: o.Masked}
	file.Warnings = append([]string{}, view.Warnings...)
	if d := view.Leaks; d != nil {
		file.Leaks = &leaksJSON{d.Headline, d.Tone, d.JSON}
		routes.HandleFunc("GET /report", func(w http.ResponseWriter, _ *http.Request) { _ = d.WriteHTML(w) })
	}
	answer(routes, "file", func(url.Values) (any, error) { return file, nil })
	if view.Heap != nil {
		addQueries(routes, view.Heap)
	}
}

func addQueries(routes *http.ServeMux, h *query.Heap) {
	overview := sync.OnceValue(func() query.Overview { return h.Overview(holdersShown) })
	go overview()
	go h.Prepare()
	answer(routes, "overview", func(url.Values) (any, error) { return overview(), nil })
	answer(routes, "tree", func(v url.Values) (any, error) { return h.Tree(number(v, "zoom")) })
	answer(routes, "classes", func(v url.Values) (any, error) { return h.Classes(v.Get("q"), pageOf(v)), nil })
	answer(routes, "class", func(v url.Values) (any, error) { return h.Instances(v.Get("name"), pageOf(v)) })
	answer(routes, "object", func(v url.Values) (any, error) { return h.Object(v.Get("id"), pageOf(v)) })
	answer(routes, "find", func(v url.Values) (any, error) {
		if v.Get("q") == "" {
			return nil, errors.New("type a class, a property's name or a part of a string")
		}
		return h.Find(v.Get("q"), pageOf(v)), nil
	})
}

func answer(routes *http.ServeMux, name string, ask func(url.Values) (any, error)) {
	routes.Handle("GET /api/"+name, withPolicy(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := ask(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // it fails only if the browser has left
	})))
}

func pageOf(v url.Values) query.Page {
	return query.Page{Offset: number(v, "offset"), Limit: pageLength, Sort: v.Get("sort"), List: v.Get("list")}
}

// number is 0 for a parameter that is missing or is no number.
func number(v url.Values, name string) int {
	value, _ := strconv.Atoi(v.Get(name))
	return value
}
