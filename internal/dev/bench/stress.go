package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// benchStress records programs of a usual size and of ten times that, and checks that nothing is lost.
func benchStress(b *bench) {
	var rows [][]string
	for _, c := range []struct {
		kind, unit string
		usual      int
	}{
		{"workers", "workers", 5},
		{"children", "children", 10},
		{"depth", "frames deep", 100},
		{"heap", "MB of heap", 200},
		{"map", "MB of source map", 2},
	} {
		for _, size := range []int{c.usual, 10 * c.usual} {
			command := []string{"node", "--max-old-space-size=6000", testkit.Data("stress", "stress.js"), c.kind, fmt.Sprint(size)}
			if c.kind == "map" {
				command = []string{"node", bundleOfSize(b, size<<20)}
			}
			began := time.Now()
			plain(b, command...).Wait().Expect(0)
			alone := time.Since(began)
			row := []string{fmt.Sprint(size, " ", c.unit), fmt.Sprintf("%.1f", alone.Seconds())}
			rows = append(rows, append(row, stressed(b, command)...))
		}
	}
	b.table("heapspy record -- node, at a usual size and at ten times that",
		[]string{"program", "s alone", "s recorded", "heapspy's CPU s", "heapspy's MB", "recorded / true bytes", "warnings"}, rows...)
}

func stressed(b *bench, command []string) []string {
	began := time.Now()
	heapspy := plain(b, append([]string{testkit.Binary, "record", "--json", "--"}, command...)...)
	own := &process.Process{Pid: int32(heapspy.PID())}
	var cpu, peak float64
	// The figures that the system keeps for an ended process would include its children.
	for ; heapspy.Running(); time.Sleep(10 * time.Millisecond) {
		if times, err := own.Times(); err == nil {
			cpu = times.User + times.System
		}
		if memory, err := own.MemoryInfo(); err == nil {
			peak = max(peak, float64(memory.RSS))
		}
	}
	took := time.Since(began)
	result := testkit.Decode[struct {
		Warnings  []string
		Functions []struct {
			Name  string
			Bytes float64 `json:"cum_bytes"`
		}
	}](b, heapspy.Wait().Expect(0).Stdout)
	var recorded float64
	for _, f := range result.Functions {
		if strings.HasSuffix(f.Name, ".marked") {
			recorded += f.Bytes
		}
	}
	for _, warning := range result.Warnings {
		fmt.Println("warning:", warning)
	}
	truth := testkit.Decode[float64](b, heapspy.Await(`marked (\d+) MiB`)) * (1 << 20)
	return []string{
		fmt.Sprintf("%.1f", took.Seconds()), fmt.Sprintf("%.2f", cpu), fmt.Sprintf("%.0f", peak/1e6),
		fmt.Sprintf("%.2f", recorded/truth), fmt.Sprint(len(result.Warnings)),
	}
}

// bundleOfSize minifies generated modules until their source map has about that many bytes.
func bundleOfSize(b *bench, mapBytes int) string {
	const functionsPerModule, mapBytesPerFunction = 200, 260
	dir, main := b.TempDir(), &strings.Builder{}
	for module := range mapBytes / mapBytesPerFunction / functionsPerModule {
		var text strings.Builder
		for f := range functionsPerModule {
			fmt.Fprintf(&text, "export function step%d(input: number): number[] {\n"+
				"  const table = new Array(500).fill(input);\n  return table.map((cell) => cell + %[1]d);\n}\n", f)
		}
		testkit.WriteFile(b, dir, fmt.Sprintf("module%d.ts", module), text.String())
		fmt.Fprintf(main, "import * as m%d from './module%[1]d'; for (const step of Object.values(m%[1]d)) step(1);\n", module)
	}
	main.WriteString("function marked() { for (let i = 0; i < 25600; i++) globalThis.last = new Array(1022).fill(0); }\n" +
		"globalThis.marked = marked; marked(); console.log('marked 200 MiB');")
	testkit.WriteFile(b, dir, "main.ts", main.String())
	esbuild := testkit.Path("node_modules", ".bin", "esbuild")
	testkit.Start(b, dir, esbuild, "main.ts", "--bundle", "--minify", "--sourcemap", "--outfile=bundle.js").Wait().Expect(0)
	if info, err := os.Stat(filepath.Join(dir, "bundle.js.map")); err != nil || info.Size() < int64(mapBytes) {
		b.Fatalf("the source map is smaller than %d bytes: %+v %v", mapBytes, info, err)
	}
	return filepath.Join(dir, "bundle.js")
}
