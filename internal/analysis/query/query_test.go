package query

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAPageIsThatPartOfTheWholeSortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Long lists of a few scores, so that the sample's floor falls among ties.
		pattern := rapid.SliceOfN(rapid.Uint64Range(0, 20), 1, 70).Draw(t, "pattern")
		rise := rapid.SampledFrom([]int{1, 100, 1 << 30}).Draw(t, "rise")
		score := func(i int) uint64 { return pattern[i%len(pattern)] + uint64(i/rise) }
		order := make([]int, rapid.IntRange(0, 3000).Draw(t, "count"))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(score(b), score(a)) })
		page := Page{Offset: rapid.IntRange(0, 20).Draw(t, "offset"), Limit: rapid.IntRange(0, 20).Draw(t, "limit")}
		want := order[min(page.Offset, len(order)):min(page.Offset+page.Limit, len(order))]
		if got := ranked(len(order), score, page); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
