package outline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func namesIn(src, file string) []string {
	o := Scan(src, file)
	names, all := o.Names(nil), make([]string, len(o))
	for i := range o {
		all[i] = names.Of(i)
	}
	return all
}

var examples = []struct{ file, src, want string }{
	{"a.js", `function a() { run(() => {}, function () { x => x }) }`, "a a.func1 a.func2 a.func2.func1"},
	{"a.js", `const a = () => {}, b = async x => x, c = function d() {}`, "a b d"},
	{"a.js", `class C extends mix(() => B) { constructor() {} get n() {} set n(v) {} static async *#all() {} f = () => {}; [Symbol.iterator]() {} }`,
		"C C.func1 C.constructor C.get_n C.set_n C.all C.f C.Symbol_iterator"},
	{"a.js", `C.prototype.total = function () {}; module.exports.parse = () => {}; module.exports = () => {}`, "C.total parse exports"},
	{"a.js", `const api = { get() {}, put: () => {}, "x-y": function () {}, in: { deep() {} } }`, "api.get api.put api.x_y api.in.deep"},
	{"a.js", `Object.assign(C.prototype, { total() {} }); export default function () {}`, "C.total default"},
	{"a.js", `if (a) { function f() {} } else { function f() {} }`, "f f_2"},
	{"a.js", `(function () { function inner() {} })(); (() => { const other = () => {} })()`, "func1 inner func2 other"},
	{"a.js", "const a = x => x\nfunction b() {}\nconst c = y ? () => 1 : () => 2", "a b func1 func2"},
	{"a.js", "x = /[/]function a() {}/; y = a / b; s = 'function b() {}' // function c() {}\n/* () => {} */ t = `${() => `${() => 1}`} () => {}`", "func1 func1.func1"},
	{"a.js", `if (x) /\(/.test(y); switch (k) { case f(1): { while (z) {} } } function größe() {}`, "größe"},
	{"a.js", `const sum = items.reduce((a, b) => a + b), fast = debounce(() => {}), f = __name(() => {}, "f")`, "func1 fast f"},
	{"a.js", `var Cart = class _Cart { total() {} }`, "Cart Cart.total"},
	{"a.ts", `type F = (x: number) => void; interface I { m(): () => void } let f: (a: A) => B = (a) => a; function g<T>(x: T): () => T { return () => x }`, "f g g.func1"},
	{"a.ts", `function o(a: string): void; function o(a: any) {} abstract class A<T> implements I { abstract m(): void; @Get("/") private async list(@Q() q?: T): Promise<{ a: 1 }> {} }`, "o A A.list"},
	{"a.ts", `const id = <T>(x: T): x is T => true, y = z! / 2, w = v as () => void`, "id"},
	{"a.tsx", `const Row = React.forwardRef<A, B>((p) => <li onClick={() => 1}>it's {p.all.map((x) => <b>{x}</b>)}</li>); const id = <T,>(x: T) => x`, "Row Row.onClick Row.func1 id"},
	{"a.vue", "<template><p>it's () => {}</p></template>\n<script setup lang=\"ts\">function save() {}</script>", "save"},
}

func TestNames(t *testing.T) {
	for _, e := range examples {
		if got := strings.Join(namesIn(e.src, e.file), " "); got != e.want {
			t.Errorf("%s\n got %s\nwant %s", e.src, got, e.want)
		}
	}
}

func TestAtTakesParametersOrFirstToken(t *testing.T) {
	const src = `x; async function load(a) { a }`
	o := Scan(src, "")
	for at, want := range map[string]int{"x;": -1, "async": 0, "function": 0, "(a)": 0, "{ a": -1} {
		if got := o.At(strings.Index(src, at)); got != want {
			t.Errorf("At(%q) = %d, want %d", at, got, want)
		}
	}
}

// program writes random code, and notes the name and parameters of each function as it goes.
type program struct {
	*rapid.T
	src    strings.Builder
	names  []string
	params []int
}

// shapes have N for a name, @ before the parameters and B for a body.
var shapes = []struct{ code, name string }{
	{"function N@(a) {B}", "N"}, {"async function* N@(a = 1) {B}", "N"}, {"const N = @(a, b) => {B};", "N"},
	{"let N = async @a => {B};", "N"}, {"exports.N = function @() {B};", "N"}, {"N.prototype.m = function @() {B};", "N.m"},
	{"var N = { k: 1, m@() {B} };", "N.m"}, {"use(1, @() => {B});", ""}, {"use(function @() {B});", ""},
}

var noise = []string{"\n", " ", "\r\n", "x = /[}{(]\\//g;", "s = '}\\'';", "/* { */", "// function f() {\n", "t = `}${ {a: 1}.a }{`;", "q = a / b / c;", "if (a) { b(c) }", "é = '😀';"}

func (p *program) block(prefix string, depth int) {
	anonymous := 0
	for range rapid.IntRange(0, 4-depth).Draw(p.T, "count") {
		p.src.WriteString(rapid.SampledFrom(noise).Draw(p.T, "noise"))
		shape, id := rapid.SampledFrom(shapes).Draw(p.T, "shape"), fmt.Sprint("n", len(p.names))
		name := strings.ReplaceAll(shape.name, "N", id)
		if name == "" {
			anonymous++
			name = fmt.Sprint("func", anonymous)
		}
		head, rest, _ := strings.Cut(strings.ReplaceAll(shape.code, "N", id), "@")
		params, tail, _ := strings.Cut(rest, "B")
		p.src.WriteString(head)
		p.names, p.params = append(p.names, prefix+name), append(p.params, p.src.Len())
		p.src.WriteString(params)
		p.block(prefix+name+".", depth+1)
		p.src.WriteString(tail)
	}
}

func TestFindsEveryFunctionOfRandomPrograms(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &program{T: t}
		p.block("", 0)
		src, file := p.src.String(), rapid.SampledFrom([]string{"a.js", "a.ts", "a.tsx"}).Draw(t, "file")
		if got := namesIn(src, file); !slices.Equal(got, p.names) {
			t.Fatalf("%s\n got %v\nwant %v", src, got, p.names)
		}
		o := Scan(src, file)
		for i, at := range p.params {
			if o.At(at) != i || o.Around(o[i].End-1) != i {
				t.Fatalf("%s is not found at %d in\n%s", p.names[i], at, src)
			}
		}
	})
}

func TestDeepNestingNeedsNoStack(t *testing.T) {
	const depth = 50_000
	for _, unit := range []string{"()=>", "function f(){", "class A{m(){", "(()=>{"} {
		o := Scan(strings.Repeat(unit, depth), "a.ts")
		if len(o) < depth {
			t.Fatalf("%q: %d functions", unit, len(o))
		}
		if name := o.Names(nil).Of(len(o) - 1); strings.Count(name, ".") >= maxDepth {
			t.Errorf("%q: a name of %d bytes", unit, len(name))
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, e := range examples {
		f.Add(e.src)
	}
	f.Fuzz(func(t *testing.T, src string) { checkOutline(t, src) })
}

func checkOutline(t rapid.TB, src string) {
	for _, file := range []string{"a.js", "a.ts", "a.tsx", "a.html"} {
		o := Scan(src, file)
		names, seen := o.Names(nil), map[string]bool{}
		for i, fn := range o {
			if fn.Start < 0 || fn.Start > fn.Params || fn.Params > fn.Body || fn.Body > fn.End || fn.End > len(src) || fn.Parent >= i || i > 0 && o[i-1].Params >= fn.Params {
				t.Fatalf("%s: function %d is %+v", file, i, fn)
			}
			name := names.Of(i)
			if name == "" || seen[name] && strings.Count(name, ".") < maxDepth-1 {
				t.Fatalf("%s: function %d is named %q", file, i, name)
			}
			seen[name] = true
		}
	}
}

var soup = strings.Fields("( ) [ ] { } => , ; : ? = < > </ /> . * / ! @ ' \" ` ${ /* a b 1 function class extends async get static const type as interface memo prototype <script>")

func TestAnyTokensGiveASoundOutline(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkOutline(t, strings.Join(rapid.SliceOfN(rapid.SampledFrom(soup), 10, 60).Draw(t, "tokens"), rapid.SampledFrom([]string{"", " ", "\n"}).Draw(t, "gap")))
	})
}
