package symbol

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const widgets = `var Layer = extend({
  initialize: function () {},
  destroy: function () {},
});
var Atlas = extend({
  initialize: function () {
    /*atlas*/listen();
  },
  remove: function () {},
});
class Client {
  constructor() { /*client*/register(this); }
  close() {}
}
function Screen() {
  useEffect(() => {
    const client = /*effect*/new Client();
  });
}`

func TestCallHasItsLineItsSourceAndItsSiblings(t *testing.T) {
	script := &Script{URL: "file:///a/widgets.js", Source: widgets}
	var frames []Frame
	for _, marker := range []string{"/*atlas*/", "/*client*/", "/*effect*/"} {
		frame := frameAt(script, "", marker)
		frame.IsCall = true
		frames = append(frames, frame)
	}
	result := Resolve(t.Context(), frames, Options{})
	if atlas := result.Calls[0]; atlas.Line != 7 || !slices.Equal(atlas.Siblings, []string{"remove"}) {
		t.Errorf("the call in an object without a name is %+v", atlas)
	}
	if client := result.Calls[1]; client.Owner != "Client" || !slices.Equal(client.Siblings, []string{"close"}) {
		t.Errorf("the call in a class is %+v", client)
	}
	effect := result.Calls[2]
	if result.Functions[2].Name != "widgets.Screen.func1" || result.Functions[2].Line != 16 {
		t.Errorf("the function is %+v", result.Functions[2])
	}
	if effect.Lead != "  useEffect(" || !strings.Contains(effect.Lines[effect.Line-effect.FirstLine], "new Client") {
		t.Errorf("the call in a callback is %+v", effect)
	}
}

func TestCallIsQuotedFromItsOriginalAndNeverFromMinifiedText(t *testing.T) {
	// The one segment at column 13 leads to line 2, column 2 of the source.
	const sourceMap = `data:application/json,{"version":3,"sources":["cart.ts"],"mappings":"AAAA,aACE",` +
		`"sourcesContent":["function addItem(item: Item) {\n  items.push(item);\n}"]}`
	minified := "function a(b){c.push(b)}" + strings.Repeat(";", 300)
	mapped := &Script{URL: "https://shop.test/a.js", Source: minified, SourceMapURL: sourceMap}
	bare := &Script{URL: "https://shop.test/b.js", Source: minified}
	result := Resolve(t.Context(), []Frame{{Script: mapped, Column: 16, IsCall: true}, {Script: bare, Column: 16, IsCall: true}}, Options{})
	if call := result.Calls[0]; result.Functions[0].Name != "cart.addItem" || call.Line != 2 || call.Lines[1] != "  items.push(item);" {
		t.Errorf("got %+v in %+v", call, result.Functions[0])
	}
	if lines := result.Calls[1].Lines; lines != nil {
		t.Errorf("minified text is quoted: %q", lines)
	}
}

func TestPackageUnderAnAliasHasItsOwnName(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "node_modules", "old-router")
	const source = "function race() { wait(); }"
	files := map[string]string{"index.js": source, "package.json": `{"name": "@shop/router", "version": "7.1.0"}`}
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	script := &Script{URL: filepath.Join(dir, "index.js"), Source: source}
	function := Resolve(t.Context(), []Frame{frameAt(script, "race", "function race")}, Options{}).Functions[0]
	if got := PathInPackage(function); got != "@shop/router@7.1.0/index.js" {
		t.Errorf("got %s", got)
	}
}
