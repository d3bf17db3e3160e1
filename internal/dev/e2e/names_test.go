package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// bundleOrders minifies the TypeScript service into a folder of its own, and deletes its sources.
func bundleOrders(t *testing.T, flags ...string) string {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(filepath.Join(dir, "src"), os.DirFS(testkit.Data("alloc", "orders", "src"))))
	build := append([]string{"src/main.ts", "--bundle", "--minify", "--outfile=dist/orders.js"}, flags...)
	testkit.Start(t, dir, testkit.Path("node_modules", ".bin", "esbuild"), build...).Wait().Expect(0)
	testkit.Must(t, os.RemoveAll(filepath.Join(dir, "src")))
	return filepath.Join(dir, "dist")
}

func expectOriginalNames(t *testing.T, what ...string) {
	t.Helper()
	dir := t.TempDir()
	result := rankedOf(t, testkit.Heapspy(t, dir, append([]string{"record", "--json", "--interval", "32KiB", "--eval", "work()"}, what...)...).Expect(0))
	result.expectNoWarning(t)
	if top := result.Functions[0]; top.Name != "pricing.priceTable" || top.Line != 9 || !strings.HasSuffix(top.File, "src/pricing.ts") {
		t.Fatalf("the first is %+v", top)
	}
	if !slices.ContainsFunc(result.Functions, func(f rankedFunction) bool { return f.Name == "cart.Cart.total" && f.Line == 10 }) {
		t.Errorf("no cart.Cart.total in %+v", result.Functions)
	}
	if listing := testkit.Pprof(t, dir, "-list", "priceTable", "heap.pb.gz"); !strings.Contains(listing, "new Array<number>(100000)") {
		t.Errorf("pprof does not show the TypeScript:\n%s", listing)
	}
}

func TestNodeMinifiedCodeGetsItsOriginalNames(t *testing.T) {
	t.Parallel()
	expectOriginalNames(t, testkit.Node(t, testkit.Data("alloc", "orders", "dist", "orders.js")).Address)
}

func TestInlineAndIndexedSourceMaps(t *testing.T) {
	t.Parallel()
	expectOriginalNames(t, "--", "node", filepath.Join(bundleOrders(t, "--sourcemap=inline"), "orders.js"))

	dist := bundleOrders(t, "--sourcemap")
	script, _ := os.ReadFile(filepath.Join(dist, "orders.js"))
	section, _ := os.ReadFile(filepath.Join(dist, "orders.js.map"))
	testkit.WriteFile(t, dist, "orders.js.map", `{"version":3,"sections":[{"offset":{"line":2,"column":0},"map":`+string(section)+`}]}`)
	expectOriginalNames(t, "--", "node", testkit.WriteFile(t, dist, "orders.js", "// a banner\n\n"+string(script)))
}

func TestChromeFetchesTheSourceMapThroughThePage(t *testing.T) {
	t.Parallel()
	dist := bundleOrders(t, "--sourcemap")
	testkit.WriteFile(t, dist, "index.html", `<script src="orders.js"></script>`)
	expectOriginalNames(t, "--open", testkit.Serve(t, dist), "--headless")
}

func TestSourceMapThatIsBrokenOrWasNotDeployed(t *testing.T) {
	t.Parallel()
	dist, kept := bundleOrders(t, "--sourcemap"), t.TempDir()
	testkit.Must(t, os.Rename(filepath.Join(dist, "orders.js.map"), filepath.Join(kept, "orders.js.map")))
	node := testkit.Node(t, filepath.Join(dist, "orders.js"))
	for range 2 {
		if result := recordJSON(t, 0, node.Address, "--eval", "work()"); !result.warns("--source-maps") || result.Bytes < 60*mebibyte {
			t.Errorf("got %d bytes, and %q", result.Bytes, result.Warnings)
		}
		testkit.WriteFile(t, dist, "orders.js.map", `{"version":3,"mappings":"!`)
	}
	expectOriginalNames(t, node.Address, "--source-maps", kept)
}

// With the debugger on, Chrome itself passes a page script's header on.
func TestChromeFindsASourceMapThatOnlyAHeaderNames(t *testing.T) {
	t.Parallel()
	dist := bundleOrders(t, "--sourcemap=external")
	testkit.WriteFile(t, dist, "index.html", `<script src="orders.js"></script>`)
	site := testkit.ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/orders.js" {
			w.Header().Set("SourceMap", "orders.js.map")
		}
		http.FileServer(http.Dir(dist)).ServeHTTP(w, r)
	}))
	expectOriginalNames(t, "--open", site, "--headless", "--no-debugger")
}
