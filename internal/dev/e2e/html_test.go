package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// renderedPage is what testdata/watch/inspect-pages.js saw of one page in one colour scheme.
type renderedPage struct {
	Page, Scheme, Headline, Text string
	// Foreign lists the elements, requests and dialogs that a report has no business with.
	Foreign       []string
	Charts, Marks int
	// Contrast is the lowest of any text against the page, by WCAG's measure.
	Contrast  float64
	Dark      bool
	Overflows bool
}

func TestHTMLReportsInChromium(t *testing.T) {
	t.Parallel()
	const markup = "</svg><img src=x onerror=alert(1)>"
	dir := t.TempDir()
	name, _ := json.Marshal(markup)
	program := testkit.WriteFile(t, dir, "app.js", fmt.Sprintf(`
		const holder = { [%[1]s]: [] };
		const named = { [%[1]s]() { performance.mark(%[1]s); holder[%[1]s].push(new Array(1e5).fill(0.5)); } };
		globalThis.action = named[%[1]s];
		setInterval(() => {}, 1e6);`, name))
	action := []string{"--eval", "action() // " + markup, "--cycles", "20", "--", "node", program}
	testkit.Heapspy(t, dir, append([]string{"leaks", "-o", "leaks"}, action...)...).Expect(3)
	testkit.Heapspy(t, dir, append([]string{"record", "-o", "profile"}, action...)...).Expect(0)
	testkit.Heapspy(t, dir, append([]string{"snapshot", "-o", "snapshot"}, action...)...).Expect(0)
	recording, err := os.ReadFile(stored("watch.jsonl"))
	testkit.Must(t, err)
	testkit.WriteFile(t, dir, "watch", strings.NewReplacer(`"step"`, string(name), "worker shapes.js", markup).Replace(string(recording)))

	headlines := map[string]string{}
	for page, args := range map[string][]string{
		"leaks": {"report", "leaks"}, "profile": {"report", "profile"}, "snapshot": {"report", "snapshot"},
		"watch": {"report", "watch"}, "diff": {"diff", "watch", "watch"},
	} {
		headline, _, _ := strings.Cut(testkit.Heapspy(t, dir, append(args, "--html", page+".html")...).Expect(0).Stdout, "\n\n")
		headlines[page] = testkit.Unwrapped(headline)
	}
	seen := testkit.Decode[[]renderedPage](t, testkit.Start(t, dir, "node", testkit.Data("watch", "inspect-pages.js")).Wait().Expect(0).Stdout)
	if len(seen) != 2*len(headlines) {
		t.Fatalf("%d pages were seen", len(seen))
	}
	for _, p := range seen {
		wanted := []string{"Reproduce", "onerror"}
		if p.Page == "watch" || p.Page == "leaks" {
			wanted = append(wanted, "heapspy "+p.Page, "Node v", markup)
			// The charts of leaks go by cycles, and leave the marks to a table.
			if p.Charts == 0 || p.Page == "watch" && p.Marks == 0 {
				t.Errorf("%s has %d charts with %d marks", p.Page, p.Charts, p.Marks)
			}
		}
		for _, text := range wanted {
			if !strings.Contains(p.Text, text) {
				t.Errorf("%s lacks %q:\n%s", p.Page, text, p.Text)
			}
		}
		if p.Text = ""; p.Headline != headlines[p.Page] || len(p.Foreign) > 0 || p.Contrast < 4.5 || p.Dark != (p.Scheme == "dark") || p.Overflows {
			t.Errorf("want the headline %q on a readable page that runs and loads nothing, got %+v", headlines[p.Page], p)
		}
	}
}
