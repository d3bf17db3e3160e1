package watch

import (
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/target"
)

// V8 serves the inspector on entry to a builtin. Here slice stands for such an entry.
func TestACallThatInterruptsTheProbeLosesNoMark(t *testing.T) {
	const program = `
		heapspyProbe({ id: "probe", inNode: true, events: true, leaseMS: 60000 });
		const { read, leave } = globalThis[Symbol.for("probe")], { slice } = String.prototype;
		const report = (...states) => console.log("marks: " + states.flatMap((state) => state.marks).length);
		const interruptions = {
			read: (early = read()) => setImmediate(() => report(early, read(), leave())),
			leave: () => report(read(), leave()),
		};
		String.prototype.slice = function (...range) {
			if (this == "step") {
				String.prototype.slice = slice;
				interruptions[process.argv[1]]();
			}
			return slice.apply(this, range);
		};
		performance.mark("step");`
	script := target.InterruptScript + probeScript + program
	for _, call := range []string{"read", "leave"} {
		if got := testkit.Start(t, t.TempDir(), "node", "-e", script, call).Wait().Expect(0).Stdout; got != "marks: 1\n" {
			t.Errorf("one mark was made, and with an interrupting %s the probe gives %q", call, got)
		}
	}
}
