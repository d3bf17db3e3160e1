package leak

import "testing"

func TestBoundInSource(t *testing.T) {
	for text, want := range map[string]float64{
		"log.push(x); if (log.length > 500) log.shift();":                             500,
		"const KEPT = 1_000;\nwhile (log.size >= KEPT) { log.delete(first); }":        1000,
		"if (this.log.length > this.#most) this.log.splice(0, 1);":                    64,
		"if (log.length < 20) log.push(x);":                                           20,
		"log = [...log, x].slice(-30);":                                               30,
		"log.push(x);":                                                                0,
		"if (log.length > 500) console.warn('long');":                                 0,
		"if (backlog.length > 500) backlog.shift();":                                  0,
		"if (log.length > unknown) log.shift();":                                      0,
		"while (log.length > 0) log.shift(); /* a drain, which is no bound at all */": 0,
	} {
		if got, _ := boundInSource(`\blog`, []source{{text: text}}, map[string]float64{"most": 64}); got != want {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
	}
}
