package timeline

import (
	"fmt"

	"github.com/heapspy/heapspy/internal/units"
)

const (
	// wrapSize is where V8's count of a stack's bytes starts again from 0.
	wrapSize = 1 << 32
	// V8's own code and feedback for a function always put its counts off a little: by a hundredth, or by these.
	noiseShare   = 100
	noiseBytes   = 64 << 10
	noiseObjects = 1000
	// An uncertain time is worth a warning if it concerns a tenth of the bytes.
	notableShare = 10
)

func warning(format string, args ...any) []string { return []string{fmt.Sprintf(format, args...)} }

// stackWarning looks for signs that objects have the wrong stack. uncounted is alive, and was never counted as allocated.
func stackWarning(alive survivors, uncounted amount, origin Origin) []string {
	switch {
	case alive.withoutStack.objects > 0:
		return warning("V8 compacted the heap and lost the stacks of %s (%s) that are still alive, and may have given others "+
			"a wrong one, so the in-use figures are not exact; %s",
			units.Plural(alive.withoutStack.objects, "object"), units.Bytes(alive.withoutStack.bytes), origin.Remedy)
	case uncounted.bytes > max(alive.total.bytes/noiseShare, noiseBytes):
		return warning("%s more is alive than V8 counted as allocated: it has given objects a wrong stack, "+
			"or a count has wrapped at 4 GiB", units.Bytes(uncounted.bytes))
	case uncounted.objects > max(alive.total.objects/noiseShare, noiseObjects):
		return warning("%s more are alive than V8 counted as allocated, since optimized code makes several in one step; "+
			"the counts of allocated objects are too low, and the bytes are right", units.Plural(uncounted.objects, "object"))
	}
	return nil
}

func wrapWarning(allocated int64, origin Origin) []string {
	switch {
	case origin.Allocated-allocated > wrapSize/2:
		return warning("V8 counts the bytes of each stack modulo 4 GiB, and about %s were allocated, "+
			"so some allocated bytes are far too low; record less at a time", units.Bytes(origin.Allocated))
	case origin.Allocated == 0 && allocated > wrapSize/4:
		return warning("V8 counts the bytes of each stack modulo 4 GiB, so with gigabytes allocated some may be far too low")
	}
	return nil
}

func clockWarnings(alive survivors, origin Origin) (warnings []string) {
	notable := alive.total.bytes / notableShare
	if origin.FirstTick == 0 && alive.beforeFirstTick.bytes > notable {
		warnings = append(warnings, fmt.Sprintf("the file's clock starts when the target was first idle: "+
			"%s of what is alive is older, and counts as second 0", units.Bytes(alive.beforeFirstTick.bytes)))
	}
	if alive.inLongGap.bytes > notable {
		warnings = append(warnings, fmt.Sprintf("V8 notes the time only when the target is idle, "+
			"and it was busy for up to %s at a stretch: %s of what is alive has the second in the middle of its stretch",
			units.Seconds(alive.longestGap.Seconds()), units.Bytes(alive.inLongGap.bytes)))
	}
	return warnings
}
