package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// benchDevTools checks every class of fresh snapshots against DevTools' own code, and then of those
// in the folder that SNAPSHOTS names.
func benchDevTools(b *bench) {
	peers, dir := snapshotPeers(b), b.TempDir()
	var files []string
	take := func(name string, what ...string) {
		file := filepath.Join(dir, name+".heapsnapshot")
		testkit.Heapspy(b, dir, append([]string{"snapshot", "-o", file}, what...)...).Expect(0)
		files = append(files, file)
	}
	for _, version := range []int{20, 22, 24, 26} {
		node, shop := nodeOfVersion(b, version), filepath.Join(dir, fmt.Sprintf("node-%d-shop.heapsnapshot", version))
		take(fmt.Sprintf("node-%d-app", version), "--", node, testkit.Data("snapshots", "app.js"))
		testkit.Start(b, dir, node, testkit.Data("snapshots", "make-heap.js"), "15", shop).Wait().Expect(0)
		files = append(files, shop)
	}
	take("chromium-page", "--open", testkit.Serve(b, testkit.Data("snapshots"))+"/page.html")
	if folder := os.Getenv("SNAPSHOTS"); folder != "" {
		more, err := filepath.Glob(filepath.Join(folder, "*.heapsnapshot*"))
		testkit.Must(b, err)
		files = append(files, more...)
	}

	var rows [][]string
	for _, file := range files {
		mine := testkit.Heapspy(b, "", "report", "--json", file).Expect(0).Stdout
		theirs := expectSameClasses(b, file, mine, testkit.StartCmd(b, devToolsCommand(b, peers, file)).Wait().Expect(0).Stdout)
		rows = append(rows, []string{filepath.Base(file), fmt.Sprint(theirs.Nodes), fmt.Sprint(theirs.Bytes), fmt.Sprint(len(theirs.Classes))})
	}
	b.table("Name, count, shallow size, retained size and distance equal DevTools' for every class", []string{"file", "nodes", "bytes", "classes"}, rows...)
}

func nodeOfVersion(b *bench, version int) string {
	return filepath.Join(condaPrefix(b, fmt.Sprint("node-", version), fmt.Sprint("nodejs=", version)), "bin", "node")
}

func devToolsCommand(b *bench, peers, file string) *exec.Cmd {
	cmd := exec.Command(nodeOfVersion(b, 24), "--max-old-space-size=8192", testkit.Data("snapshots", "devtools-oracle.mjs"), file)
	cmd.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(peers, "node_modules"))
	return cmd
}

func expectSameClasses(b *bench, file, mine, devTools string) testkit.ClassTable {
	theirs := testkit.Decode[testkit.ClassTable](b, devTools)
	if diff := theirs.Diff(testkit.Decode[testkit.ClassTable](b, mine)); diff != "" {
		b.Fatalf("%s differs (-DevTools +heapspy):\n%.4000s", file, diff)
	}
	return theirs
}
