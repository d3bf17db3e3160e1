package nodeproc

import (
	"slices"
	"strings"
	"testing"
)

func TestFamilyIgnoresStaleParents(t *testing.T) {
	// 30 is the orphan of an earlier holder of pid 10. 10's own parent has ended, and 12 has got its pid.
	children := map[int][]int{10: {11, 30}, 11: {12}, 12: {10}, 30: {31}}
	started := map[int]int64{10: 500, 11: 500, 12: 500, 30: 100, 31: 900}
	if got := below(10, children, func(pid int) int64 { return started[pid] }); !slices.Equal(got, []int{11, 12}) {
		t.Errorf("got %v", got)
	}
}

func TestPortOfFlags(t *testing.T) {
	for flags, want := range map[Flags]int{
		"node app.js":                                9229,
		"node --inspect app.js 3000":                 9229,
		"node --inspect=0.0.0.0:9300 app.js":         9300,
		"node --inspect-brk=[::1]:9301 app.js":       9301,
		"--inspect-port=1 node --inspect-port 0 app": 0,
	} {
		if got := flags.Port(); got != want {
			t.Errorf("%q has port %d, want %d", flags, got, want)
		}
	}
}

func TestFlagsThatRuleOutASignal(t *testing.T) {
	for flags, want := range map[Flags]string{
		"node --permission app.js":                   "permission model",
		"node --experimental-permission app.js":      "permission model",
		"node --disable-sigusr1 app.js":              "--disable-sigusr1",
		`--"inspect-publish-uid"=stderr node app.js`: "ws://",
	} {
		if err := flags.checkOpenable(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", flags, err, want)
		}
	}
	for _, flags := range []Flags{"node --permission --allow-inspector a", "node a --permissions", "node --inspect-publish-uid=stderr,http a"} {
		if err := flags.checkOpenable(); err != nil {
			t.Errorf("%q gives %v", flags, err)
		}
	}
}
