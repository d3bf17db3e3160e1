package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// timeExplorer opens a snapshot with view, and asks what its pages ask. The queries include the hardest that
// this heap has: a class of a million, an object far down a list, and one with a million retainers.
func timeExplorer(b *bench, file string, fileBytes, devToolsSeconds float64) {
	began := time.Now()
	view := testkit.Start(b, "", testkit.Binary, "view", file)
	api := view.Await(`http://[\d.:]+/`) + "api/"
	ask := func(query string) string {
		reply, err := http.Get(api + query)
		testkit.Must(b, err)
		defer reply.Body.Close()
		answer, err := io.ReadAll(reply.Body)
		testkit.Must(b, err)
		if reply.StatusCode != http.StatusOK {
			b.Fatalf("%s: %s", query, answer)
		}
		return string(answer)
	}
	ask("overview")
	ask("tree")
	firstPage := time.Since(began).Seconds()
	ask("object?id=1") // waits for the index of chains
	loaded := time.Since(began).Seconds()

	type item struct {
		ID   uint32
		Name string
	}
	type list struct{ Items []item }
	object := func(id uint32) string { return fmt.Sprint("object?id=", id) }
	first := func(query string) string {
		return object(testkit.Decode[struct {
			Objects list
		}](b, ask(query)).Objects.Items[0].ID)
	}
	deepLink := first("class?name=Link&offset=5000")
	edges := testkit.Decode[struct{ Edges list }](b, ask(deepLink)).Edges.Items
	prototype := edges[slices.IndexFunc(edges, func(edge item) bool { return edge.Name == "__proto__" })]

	var rows [][]string
	var slowest float64
	for _, query := range [][2]string{
		{"the classes", "classes?sort=count"},
		{"a part of the picture", "tree?zoom=2"},
		{"a class of 141,702", "class?name=Customer"},
		{"a class of a million", "class?name=Link"},
		{"an ordinary object", first("class?name=Order")},
		{"the largest Map", first("class?name=Map")},
		{"an object far down a list", deepLink},
		{"an object with a million retainers", object(prototype.ID)},
		{"a search for a rare string", "find?q=sku-999"},
		{"a search with 700,000 results", "find?q=order"},
	} {
		var seconds []float64
		for range quickRounds {
			asked := time.Now()
			ask(query[1])
			seconds = append(seconds, time.Since(asked).Seconds())
		}
		slowest = max(slowest, median(seconds))
		rows = append(rows, []string{query[0], fmt.Sprintf("%.0f", 1000*median(seconds)), fmt.Sprintf("%.3f", median(seconds)/loaded)})
	}
	view.Signal(os.Interrupt)
	view.Wait().Expect(0)
	b.table(fmt.Sprintf("The explorer has its first page after %.2f s, and all after %.2f s", firstPage, loaded),
		[]string{"query", "ms", "share of the load time"}, rows...)
	b.atMost("the first page against DevTools' load time", firstPage/devToolsSeconds, 0.1)
	b.atMost("the slowest query against the load time", slowest/loaded, 0.02)
	b.atMost("peak memory against the file's size", peakMiB(view.Cmd.ProcessState)*(1<<20)/fileBytes, 1.2)
	fmt.Println()
}
