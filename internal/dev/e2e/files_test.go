package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// heapProfOf returns what node --heap-prof writes for a script that keeps 20 MiB.
func heapProfOf(t *testing.T) []byte {
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "app.js", "function keep() { for (let i = 0; i < 2560; i++) kept.push(new Array(1022).fill(0.5)); }\nglobalThis.kept = [keep];\nkeep();\n")
	testkit.Start(t, dir, "node", "--heap-prof", "--heap-prof-interval=32768", "--heap-prof-name=out", "app.js").Wait().Expect(0)
	content, err := os.ReadFile(filepath.Join(dir, "out"))
	testkit.Must(t, err)
	return content
}

type v8Node struct {
	SelfSize int64
	Children []v8Node
}

func (n v8Node) total() int64 {
	for _, child := range n.Children {
		n.SelfSize += child.total()
	}
	return n.SelfSize
}

func TestNodeHeapProfConvertsHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	plain := heapProfOf(t)
	want := testkit.Decode[struct{ Head v8Node }](t, string(plain)).Head.total()
	var pretty, zipped bytes.Buffer
	testkit.Must(t, json.Indent(&pretty, plain, "", "  "))
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(plain)
	zipper.Close()
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(plain)
	dir := t.TempDir()
	for name, content := range map[string]string{
		"plain.heapprofile": string(plain), "misnamed.heapsnapshot": string(plain), "zipped": zipped.String(), "wide": string(wide),
		"bom": "\ufeff" + string(plain), "pretty": strings.ReplaceAll(pretty.String(), "\n", "\r\n"),
		"reply": `{"id":7,"result":{"profile":` + string(plain) + `}}`,
	} {
		testkit.WriteFile(t, dir, name, content)
		converted := rankedOf(t, testkit.Heapspy(t, dir, "convert", name, "-o", "out.pb.gz", "--json").Expect(0))
		again := rankedOf(t, testkit.Heapspy(t, dir, "report", "out.pb.gz", "--json").Expect(0))
		if converted.Bytes != want || again.Bytes != want || again.Mode != "live" || again.Functions[0].Name != "app.keep" {
			t.Errorf("%s: %d and %d bytes, want %d; first is %+v", name, converted.Bytes, again.Bytes, want, again.Functions[0])
		}
	}
	if kept := pprofCum(t, dir, "out.pb.gz")["app.keep"]; kept < 15*mebibyte {
		t.Errorf("pprof reads %d bytes", kept)
	}
}

func TestBadFiles(t *testing.T) {
	t.Parallel()
	inputs := t.TempDir()
	plain := string(heapProfOf(t))
	testkit.Heapspy(t, inputs, "convert", testkit.WriteFile(t, inputs, "good", plain), "-o", "good.pb.gz").Expect(0)
	packed, _ := os.ReadFile(filepath.Join(inputs, "good.pb.gz"))
	for name, content := range map[string]string{
		"empty": "", "text": "hello", "cut.heapprofile": plain[:len(plain)/2], "cut.pb.gz": string(packed[:len(packed)/2]),
		"other.json": `{"name":"app"}`, "negative": `{"head":{"selfSize":-1}}`, "nested": strings.Repeat(`{"head":`, 100_000),
	} {
		dir, path := t.TempDir(), testkit.WriteFile(t, inputs, name, content)
		testkit.WriteFile(t, dir, "out", "precious")
		testkit.Heapspy(t, dir, "convert", path, "-o", "out").Expect(1, path)
		testkit.Heapspy(t, dir, "report", path, "--html", "out").Expect(1, path)
		testkit.Heapspy(t, dir, "view", path).Expect(1, path)
		expectUntouched(t, dir, "out", "precious")
	}
	testkit.Heapspy(t, inputs, "convert", "good", "-o", "good").Expect(1, "being read")
	testkit.Heapspy(t, inputs, "convert", "good", "-o", "/dev/full").Expect(1, "cannot write /dev/full")
}

func TestAnotherToolsProfileIsViewedButNotJudged(t *testing.T) {
	t.Parallel()
	var ofGo strings.Builder
	testkit.Must(t, pprof.Lookup("allocs").WriteTo(&ofGo, 0))
	dir := t.TempDir()
	path := testkit.WriteFile(t, dir, "go.pb.gz", ofGo.String())
	testkit.Heapspy(t, dir, "diff", path, path).Expect(1, "heapspy view")
	testkit.Start(t, dir, testkit.Binary, "view", path).Await("/ui/flamegraph")
}

func TestViewNeedsNoOtherProgram(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Heapspy(t, dir, "record", "--open", testkit.Serve(t, testkit.Data("alloc"))+"/known.html", "--headless", "--eval", "work()").Expect(0)
	cmd := exec.Command(testkit.Binary, "view", filepath.Join(dir, "heap.pb.gz"))
	cmd.Env = []string{"PATH=", "HOME=" + t.TempDir()}
	view := testkit.StartCmd(t, cmd)
	base := view.Await(`(http://127\.0\.0\.1:\d+)/ui/flamegraph`)
	for path, want := range map[string]string{"/": "known.churnBlocks", "/ui/top": "known.Cart.total", "/ui/source?f=churnBlocks": "function churnBlocks("} {
		response, err := http.Get(base + path)
		testkit.Must(t, err)
		page, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if !strings.Contains(string(page), want) {
			t.Errorf("%s (%s) lacks %q", path, response.Status, want)
		}
	}
	browser := testkit.Chrome(t, base, "heapspy")
	testkit.Eventually(t, "the flame graph to be drawn", func() bool {
		return browser.Eval(`[...document.querySelectorAll(".boxtext")].some((box) => box.textContent.includes("churnBlocks"))`) == true
	})
	view.Signal(os.Interrupt)
	view.Wait().Expect(0)
}
