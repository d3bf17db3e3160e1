package rss

import (
	"slices"
	"strings"
	"testing"
)

func TestMappingThatIsListedAgainCountsOnce(t *testing.T) {
	mappings, err := parseSmaps(strings.NewReader(`1000-3000 rw-p 00000000 00:00 0
Rss: 8 kB
3000-4000 r--p 00000000 00:00 0
Rss: 4 kB
2000-6000 rw-p 00000000 00:00 0
Rss: 16 kB
2000-7000 rw-p 00000000 00:00 0
Rss: 20 kB
`))
	want := []mapping{
		{span: span{0x1000, 0x2000}, permissions: "rw-p", resident: 4 << 10},
		{span: span{0x2000, 0x7000}, permissions: "rw-p", resident: 20 << 10},
	}
	if err != nil || !slices.Equal(mappings, want) {
		t.Errorf("got %+v, %v", mappings, err)
	}
}
