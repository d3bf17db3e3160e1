package snapshot

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/capture/memcopy"
)

const mebibyte = 1 << 20

func measured(heap, limit, targetRoom, ownRoom int64) measurements {
	return measurements{
		heap: heap * mebibyte, heapLimit: limit * mebibyte, traceable: true,
		targetRoom: Room{targetRoom * mebibyte, "its cgroup's limit"}, ownRoom: Room{ownRoom * mebibyte, "this machine"},
	}
}

func (m measurements) without(copyError error) measurements {
	m.copyError = copyError
	return m
}

func TestGuardChoosesWhatTheTargetCanAfford(t *testing.T) {
	const plenty = 1 << 20
	service, big := Options{MaxStall: StallBudget}, measured(300, 4096, plenty, plenty)
	untraceable := measured(3000, 8192, plenty, plenty)
	untraceable.traceable = false
	for name, c := range map[string]struct {
		m       measurements
		options Options
		via     Via
		reason  Reason
		text    string
	}{
		"small":                {m: measured(8, 4096, plenty, plenty), options: service, via: V8},
		"small, asked to copy": {m: measured(8, 4096, plenty, plenty), options: Options{Via: Copy}, via: Copy},
		"big":                  {m: big, options: service, via: Copy},
		"big, and launched":    {m: big, via: V8},
		"big, and forced":      {m: big, options: Options{MaxStall: StallBudget, Force: true}, via: Copy},
		"over 1 GiB":           {m: measured(3000, 8192, plenty, plenty), options: service, via: Copy},
		"launched, no room":    {m: measured(50, 4096, 500, plenty), via: Copy},
		"big, asked of V8":     {m: big, options: Options{Via: V8, MaxStall: StallBudget}, reason: TooSlow, text: "for 42.9s"},
		"big, not on Linux":    {m: big.without(memcopy.ErrSystem), options: service, reason: TooSlow, text: "on Linux"},
		"big tab":              {m: big.without(errBrowser), options: Options{MaxStall: StallBudget, MayOverrun: true}, via: V8},
		"tab, asked to copy":   {m: big.without(errBrowser), options: Options{Via: Copy, Force: true}, reason: NoCopy, text: "browser"},
		"ten times the heap":   {m: measured(100, 4096, 1000, plenty), options: Options{Via: V8}, reason: NoRoom, text: "leaves 1000.0 MiB"},
		"near its limit":       {m: measured(50, 90, plenty, plenty), options: Options{Via: V8}, reason: NearLimit, text: "over half"},
		"no room for a graph":  {m: measured(300, 4096, plenty, 200), options: service, reason: NoRoomToRead, text: "of its own"},
		"slow to read itself":  {m: untraceable, options: service, reason: TooSlow, text: "right to trace"},
	} {
		cost, err := c.m.choose(c.options)
		var reason Reason
		if refusal, refused := errors.AsType[*Refusal](err); refused {
			reason = refusal.Reason
		}
		if cost.Via != c.via || reason != c.reason || !strings.Contains(fmt.Sprint(err), c.text) {
			t.Errorf("%s: via %q, %v", name, cost.Via, err)
		}
	}
}

func TestGuardAllowsNoHarmUnlessForced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 20000)
		m := measured(size.Draw(t, "heap"), size.Draw(t, "limit"), size.Draw(t, "target's room"), size.Draw(t, "own room"))
		m.traceable = rapid.Bool().Draw(t, "traceable")
		m.copyError = rapid.SampledFrom([]error{nil, errBrowser, memcopy.ErrSystem}).Draw(t, "copy")
		options := Options{Via: rapid.SampledFrom([]Via{Auto, Copy, V8}).Draw(t, "via"), MaxStall: StallBudget}
		cost, err := m.choose(options)
		if err != nil {
			return
		}
		killsTarget := cost.Via == V8 && 12*m.heap > m.targetRoom.Bytes
		kills := killsTarget || m.heap > m.ownRoom.Bytes
		disobeys := options.Via != Auto && cost.Via != options.Via
		if kills || disobeys || cost.Stall > StallBudget {
			t.Fatalf("%+v is allowed", cost)
		}
	})
}

func TestCgroupRoom(t *testing.T) {
	const v2, v1 = "/sys/fs/cgroup/", "/sys/fs/cgroup/memory/"
	for name, c := range map[string]struct {
		membership string
		files      map[string]string
		want       int64
	}{
		"no Linux": {"", nil, unlimited.Bytes},
		"no limit": {"0::/app\n", map[string]string{v2 + "app/memory.max": "max\n"}, unlimited.Bytes},
		"cached files are room, and tmpfs is not": {"0::/app\n", map[string]string{
			v2 + "app/memory.max": "1000\n", v2 + "app/memory.current": "900\n",
			v2 + "app/memory.stat": "anon 400\nfile 500\nshmem 200\ninactive_file 50\nactive_file 250\n",
		}, 400},
		"the pod is tighter than the container": {"0::/pod/app\n", map[string]string{
			v2 + "pod/app/memory.max": "1000\n", v2 + "pod/app/memory.current": "100\n",
			v2 + "pod/memory.max": "1200\n", v2 + "pod/memory.current": "1100\n",
		}, 100},
		"seen from a container beside it": {"0::/../other\n", map[string]string{
			v2 + "memory.max": "1000\n", v2 + "memory.current": "300\n",
		}, 700},
		"version 1, inside a container": {"5:cpu:/docker/1\n4:blkio,memory:/docker/1\n0::/\n", map[string]string{
			v1 + "memory.limit_in_bytes": "1000\n", v1 + "memory.usage_in_bytes": "400\n",
			v1 + "memory.stat": "active_file 1\ntotal_active_file 100\ntotal_inactive_file 20\n",
		}, 720},
	} {
		if got := cgroupRoom(c.membership, func(name string) string { return c.files[name] }); got.Bytes != c.want {
			t.Errorf("%s: %d, want %d", name, got.Bytes, c.want)
		}
	}
}

func TestContainerWithNoLimitSharesThatOfTheTarget(t *testing.T) {
	const target, own, machine = 7, 8, 100_000
	files := map[string]string{
		"/proc/7/cgroup": "0::/../service\n", "/proc/8/cgroup": "0::/\n", "/sys/fs/cgroup/memory.current": "10\n",
		"/proc/7/root/sys/fs/cgroup/memory.max": "1000\n", "/proc/7/root/sys/fs/cgroup/memory.current": "900\n",
	}
	for ownLimit, want := range map[string]int64{"max\n": 100, "5010\n": 5000} {
		files["/sys/fs/cgroup/memory.max"] = ownLimit
		ofTarget, ofHeapspy := cgroupRooms(target, own, machine, func(name string) string { return files[name] })
		if ofTarget.Bytes != 100 || ofHeapspy.Bytes != want {
			t.Errorf("with a limit of %q: the target has %d and heapspy %d", ownLimit, ofTarget.Bytes, ofHeapspy.Bytes)
		}
	}
}
