package watch

import (
	"testing"

	"github.com/heapspy/heapspy/internal/testkit"
)

// V8 serves the inspector on entry to a builtin. Here slice stands for such an entry.
func TestAReadThatInterruptsTheProbeLosesNoMark(t *testing.T) {
	const program = `
		heapspyProbe({ id: "probe", inNode: true, events: true, leaseMS: 60000 });
		const { read } = globalThis[Symbol.for("probe")], { slice } = String.prototype;
		String.prototype.slice = function (...range) {
			if (this == "step") {
				String.prototype.slice = slice;
				const early = read().marks.length;
				setImmediate(() => console.log("marks: " + (early + read().marks.length)));
			}
			return slice.apply(this, range);
		};
		performance.mark("step");`
	if got := testkit.Start(t, t.TempDir(), "node", "-e", probeScript+program).Wait().Expect(0).Stdout; got != "marks: 1\n" {
		t.Errorf("one mark was made, and the two reads give %q", got)
	}
}
