package mask

import (
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const token = "q7Rz2KfB9xWm4TnV8cLh3JdY"

func expectMasked(t *testing.T, mask func(string) string, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if want == "" {
			want = text
		}
		if got := mask(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
		if again := mask(want); again != want {
			t.Errorf("masking %s again gives %s", want, again)
		}
	}
}

func TestKeyShowsTheShapeOfData(t *testing.T) {
	expectMasked(t, Policy{}.Key, map[string]string{
		"_events": "", "sha256": "", "utf8Slice": "", "events_1": "", "XMLHttpRequest": "", "kResourceStore": "",
		"$e": "", "#private": "", "content-type": "", "ERR_HTTP2_INVALID_SESSION": "", "/app/node_modules/express/lib/router/index.js": "",
		"std::vector": "", "Symbol(nodejs.util.inspect.custom)": "", "ключ": "",

		"path:/items/42":                            "path:/items/<number>",
		"user18273":                                 "user<number>",
		"sk_live_" + token:                          "sk_live_<token>",
		"session-" + token:                          "session-<token>",
		"/api/v1/users/" + token + "/orders":        "/api/v1/users/<token>/orders",
		"__reactFiber$x7k2p9qa1zr":                  "__reactFiber$<token>",
		"notificationSubscription_x7k2p9qa":         "notificationSubscription_<token>",
		"507f1f77bcf86cd799439011":                  "<token>",
		"AKIAQZXJW4KVYB7NDPGH":                      "<token>",
		"pat.doe@example.com":                       "<email>",
		"rate:203.0.113.7":                          "rate:<ip>",
		"2001:db8::8a2e:370:7334":                   "<ip>",
		"job:123e4567-e89b-12d3-a456-426614174000":  "job:<uuid>",
		"GET https://pat:hunter@example.com/?q=abc": "GET https://<secret>@example.com/?q=abc",
		"token:opensesame":                          "token:<secret>",
	})
}

func TestURLKeepsWhereItLeads(t *testing.T) {
	expectMasked(t, Policy{}.URL, map[string]string{
		"http://127.0.0.1:3000/orders/42?view=table": "",
		"file:///app/dist/main.3f9a8c2e.js":          "",

		"postgres://pat:hunter@db:5432/shop":                       "postgres://<secret>@db:5432/shop",
		"https://a.test/reset/" + token:                            "https://a.test/reset/<token>",
		"https://a.test/?code=abc&id=42#access_token=opensesame":   "https://a.test/?code=<secret>&id=<number>#access_token=<secret>",
		"https://a.test/?to=pat%40example.com":                     "https://a.test/?to=<email>",
		"ws://127.0.0.1:9229/123e4567-e89b-12d3-a456-426614174000": "ws://127.0.0.1:9229/<uuid>",
		"data:text/javascript,login('pat')":                        "data:text/javascript,<data>",
	})
}

func TestTextHidesSecretsByTheirNameOrShape(t *testing.T) {
	expectMasked(t, Policy{}.Text, map[string]string{
		"curl -s 127.0.0.1:3000/cart/42":        "",
		"npx axios@1.15.1 --max-old-space=4096": "",
		"const token = await signIn()":          "",
		"document.querySelector('#a').click()":  "",

		`curl -H "Authorization: Bearer opensesame" x`:  `curl -H "Authorization: <secret>" x`,
		`curl -H 'Cookie: a=b; c=d' x`:                  `curl -H 'Cookie: <secret>' x`,
		`curl -H 'X-Api-Key: opensesame' x`:             `curl -H 'X-Api-Key: <secret>' x`,
		`curl -u pat:hunter x`:                          `curl -u <secret> x`,
		`curl -d "{\"password\":\"open sesame\"}"`:      `curl -d "{\"password\":<secret>}"`,
		`curl localhost/x?key=opensesame`:               `curl localhost/x?key=<secret>`,
		`DB_PASS=hunter node app.js --password sesame`:  `DB_PASS=<secret> node app.js --password <secret>`,
		`fetch(url, {headers: {authorization: 'a b'}})`: `fetch(url, {headers: {authorization: <secret>}})`,
		`page.fill('#password', 'hunter')`:              `page.fill('#password', <secret>)`,
		`pay("4111111111111111", "` + token + `")`:      `pay("<number>", "<token>")`,
	})
}

func TestCodeLosesOnlyItsSecretStrings(t *testing.T) {
	expectMasked(t, Code, map[string]string{
		`sessions.set(id, { sessionId: id, token: next(), kind: "cart" });`: "",

		`const client = connect("` + token + `", { password: 'sesame' });`: `const client = connect("<token>", { password: <secret> });`,
	})
}

func TestArgsHideTheValueAfterATellingFlag(t *testing.T) {
	args := []string{"node", "app.js", "--db-password", "hunter", "-u", "pat:hunter", "--no-auth", "--port", "80", "--token=abc"}
	want := []string{"node", "app.js", "--db-password", "<secret>", "-u", "<secret>", "--no-auth", "--port", "80", "--token=<secret>"}
	if got := (Policy{}).Args(args); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	shown := Policy{ShowKeys: true}
	if !slices.Equal(shown.Args(args), args) || shown.Key(token)+shown.URL(token)+shown.Text(token) != strings.Repeat(token, 3) {
		t.Error("ShowKeys changed the text")
	}
}

// The tokens come from a seeded generator, not from rapid, which prefers dull text such as "aaaa".
func TestRandomTokensAreHidden(t *testing.T) {
	const lower, upper, digits = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789"
	const trials, revealing = 2000, 10
	families := []struct {
		alphabet           string
		length, mostMissed int
	}{
		{lower + upper + digits + "-_", 32, 0}, // express-session
		{lower + upper + digits + "-_", 20, 2}, // socket.io
		{lower + upper + digits + "+/", 40, 2}, // AWS
		{digits + "abcdef", 24, 0},             // MongoDB
		{upper + "234567", 20, 10},
		{lower + upper, 24, 0},
		{lower, 32, 4},
		{lower + digits, 11, 40}, // Math.random().toString(36)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, family := range families {
		missed := 0
		for i := range trials {
			secret := make([]byte, family.length)
			for at := range secret {
				secret[at] = family.alphabet[random.IntN(len(family.alphabet))]
			}
			prefix := []string{"", "sess:", "customer_account_", "/files/"}[i%4]
			if showsPartOf(Policy{}.Key(prefix+string(secret)), string(secret), max(revealing, family.length/2)) {
				missed++
			}
		}
		t.Logf("%d of %s: missed %d of %d", family.length, family.alphabet, missed, trials)
		if missed > family.mostMissed {
			t.Errorf("that is more than %d", family.mostMissed)
		}
	}
}

func showsPartOf(text, secret string, length int) bool {
	for at := 0; at+length <= len(secret); at++ {
		if strings.Contains(text, secret[at:at+length]) {
			return true
		}
	}
	return false
}

// The DOM's property names were not among those that pairBits was counted over.
func TestRealPropertyNamesStay(t *testing.T) {
	declarations, err := os.ReadFile("../../node_modules/typescript/lib/lib.dom.d.ts")
	if err != nil {
		t.Fatal(err)
	}
	names, masked := map[string]bool{}, map[string]bool{}
	for _, match := range regexp.MustCompile(`(?m)^    (?:readonly )?([a-z]\w+)[?:(]`).FindAllSubmatch(declarations, -1) {
		name := string(match[1])
		names[name] = true
		if (Policy{}).Key(name) != name {
			masked[name] = true
		}
	}
	t.Logf("masked %d of %d: %v", len(masked), len(names), masked)
	if len(names) < 1000 || len(masked) > len(names)/200 {
		t.Fail()
	}
}

func TestATokenIsHiddenWhateverSurroundsIt(t *testing.T) {
	around := rapid.OneOf(rapid.String(), rapid.StringMatching(`([a-z]{1,8}|[-_/.:=@?&"' ]|token|https://a/|\d{1,5}){0,8}`))
	rapid.Check(t, func(t *rapid.T) {
		text := around.Draw(t, "before") + token + around.Draw(t, "after")
		for _, masked := range []string{Policy{}.Key(text), Policy{}.Text(text), Policy{}.URL("https://a/" + text)} {
			if showsPartOf(masked, token, len(token)/2) {
				t.Fatalf("%q became %q", text, masked)
			}
		}
	})
}
