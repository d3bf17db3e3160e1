package leak

import (
	"math"
	"strings"
	"testing"
	"testing/fstest"
)

func TestCgroupRoom(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  float64
	}{
		"no Linux": {nil, math.Inf(1)},
		"no limit": {map[string]string{"proc/7/cgroup": "0::/app\n", "sys/fs/cgroup/app/memory.max": "max\n"}, math.Inf(1)},
		"cached files are room": {map[string]string{
			"proc/7/cgroup": "0::/app\n", "sys/fs/cgroup/app/memory.max": "1000\n", "sys/fs/cgroup/app/memory.current": "900\n",
			"sys/fs/cgroup/app/memory.stat": "anon 600\ninactive_file 250\nactive_file 50\n",
		}, 350},
		"the pod is tighter than the container": {map[string]string{
			"proc/7/cgroup": "0::/pod/app\n", "sys/fs/cgroup/pod/app/memory.max": "1000\n", "sys/fs/cgroup/pod/app/memory.current": "100\n",
			"sys/fs/cgroup/pod/memory.max": "1200\n", "sys/fs/cgroup/pod/memory.current": "1100\n",
		}, 100},
		"version 1, inside a container": {map[string]string{
			"proc/7/cgroup": "5:cpu:/docker/1\n4:memory:/docker/1\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "400\n",
		}, 600},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupRoom(root, 7); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestDanger(t *testing.T) {
	const mebibyte = 1 << 20
	for _, c := range []struct {
		heap, limit, room float64
		want              string
	}{
		{50, 4096, 2000, ""},
		{50, 4096, 100, "its cgroup's limit leaves 100.0 MiB"},
		{50, 90, 2000, "over half of its limit"},
		{1500, 8192, 64000, "paused for minutes"},
	} {
		got := dangerOf(levels{heap: c.heap * mebibyte, limit: c.limit * mebibyte}, []room{{c.room * mebibyte, "its cgroup's limit"}})
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: %q", c, got)
		}
	}
}
