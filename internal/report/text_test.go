package report

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextFitsTheWidthAndLosesNothing(t *testing.T) {
	word := rapid.StringMatching(`[a-z漢]{1,12}`)
	sentence := rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(word, 1, 20).Draw(t, "words"), " ") })
	rapid.Check(t, func(t *rapid.T) {
		var given strings.Builder
		draw := func(from *rapid.Generator[string]) string {
			text := from.Draw(t, "text")
			given.WriteString(text)
			return text
		}
		d := &Document{Headline: draw(sentence)}
		table := Table{Columns: []Column{{Numeric: true}, {}, {}}}
		for range rapid.IntRange(1, 4).Draw(t, "rows") {
			table.Rows = append(table.Rows, []string{draw(word), draw(word), draw(sentence)})
		}
		d.Blocks = []Block{table, Text{Lines: []string{draw(sentence)}}, Chain{Links: []string{draw(word), draw(word), draw(word), draw(word)}}}
		var out strings.Builder
		if err := d.WriteText(&out); err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(out.String()) {
			if Width(strings.TrimSuffix(line, "\n")) > lineWidth {
				t.Fatalf("a line is too wide:\n%s", out.String())
			}
		}
		squeeze := strings.NewReplacer(" ", "", "\n", "", "→", "")
		if squeeze.Replace(out.String()) != squeeze.Replace(given.String()) {
			t.Fatalf("some text is lost:\n%s", out.String())
		}
	})
}
