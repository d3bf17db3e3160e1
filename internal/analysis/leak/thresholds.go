package leak

// Every number that a verdict depends on.

// How much of a run it takes.
const (
	// MinCycles leaves at least one cycle between any two heaps.
	MinCycles = 10
	// MinHeaps is the fewest that tell growth from a single step.
	MinHeaps = 3
	// MaxHeaps of a live run are compared: the latest.
	MaxHeaps = 4
	// WarmUpShare of a run comes before its first heap.
	WarmUpShare = 0.4
	// minSeconds gets a verdict from heaps alone, where readings are few. Timers and pools settle within it.
	minSeconds = 9
	// longerRun times as long is advised where nothing says how long the growth will last.
	longerRun = 4
)

// How much growth counts.
const (
	// minGain objects or samples. Two can be a buffer and its replacement.
	minGain = 3
	// A healthy program's small tables gain less than this as they settle. These are totals, so a longer run finds
	// a slower leak, down to a rate that would take weeks to matter.
	materialInCycles, materialPerCycle = 5 << 10, 16
	materialByClock, materialPerMinute = 16 << 10, 8 << 10
	// minCallbacks more listeners, timers or DOM nodes count at any size: nothing registers them in order to keep them.
	minCallbacks = 6
	// fewEntries more can be requests in flight.
	fewEntries = 10
	// manyEntries that stay rule out a clean verdict, however little they weigh.
	manyEntries = 50
	// doubtfulBytes is the least gain whose doubt spoils a verdict. A large program always has small caches that are settling.
	doubtfulBytes = 64 << 10
	// runtimeBytes is the least gain for a leak in which the program has no visible part.
	runtimeBytes = 96 << 10
	// codeBytes is more than compiled code and type feedback gain after a warm-up.
	codeBytes = 4 << 20
	// unexplainedBytes is more than a reading of the heap is ever off.
	unexplainedBytes = 384 << 10
)

// What tells growth from chance.
const (
	// clearOfNoise standard deviations leave one chance in 700.
	clearOfNoise = 3
	// straightWithin this factor of one pace between all heaps is beyond a count that wanders.
	straightWithin = 1.35
	// sameOrder is the factor within which a holder's gain and the whole heap's confirm each other.
	sameOrder = 3
	// Growth has stopped, or is slowing, if it keeps less than this share of its first pace.
	stoppedPace, slowingPace = 0.25, 0.6
	// That is certain at this many standard deviations, and possible at that many.
	slowdownCertain, slowdownPossible = 2.5, 1.5
	// leakOdds is how much likelier a holder's counts must be for a leak than for a memo.
	leakOdds = 3
	// certainPause entries were due in a stretch that gained none: chance does that once in 400 times.
	certainPause = 6
	// survivingShare of a gain must be new objects that last. It takes manySamples of those to tell their course.
	survivingShare, manySamples = 0.3, 12
	// In a holder that leaks, lostShare of what has lasted may die, and all deaths may come to turnoverShare of its gain.
	lostShare, turnoverShare = 0.1, 0.75
	// burstPause is the share of the final pause that an earlier one must reach, for growth to be expected to resume.
	burstPause = 0.8
)

// What ends growth by itself.
const (
	// restSeconds lets the last cycle's work run out. A timeout is waited for up to longestRest.
	restSeconds, longestRest = 1, 5
	// lastingTimeout seconds make a pending timeout a leak: at any real load it holds a great deal.
	lastingTimeout = 60
	// usualLifetime seconds is taken for entries that the source removes by the clock, if they carry no time of their own.
	usualLifetime = 300
	// Growth is dismissed, or uncertain, if this share of it dies while the program rests.
	freedShare, partlyFreedShare = 0.6, 0.25
	// sameSize is the factor by which V8's new copies of joined strings may exceed its earlier ones. Larger ones were appended to.
	sameSize = 2
)

// Who is named.
const (
	// minorShare of a leak's bytes is the least for which a second function is listed.
	minorShare = 0.15
	// minPurity is the share of a stack's samples that must lie in a holder for a guessed link to be believed.
	minPurity = 0.25
	// A site that does not leak is listed from these sizes on, and at most listedSites of each verdict.
	largePlateau, heavyChurn = 64 << 10, 256 << 10
	listedSites              = 5
)

// What counts outside JavaScript. RSS moves by pages, in lumps, and with every optimising compilation.
const (
	// minSteps between readings with no snapshot between them are needed.
	minSteps = 7
	// outsidePerStep is what three steps in four must gain.
	outsidePerStep = 48 << 10
	// fragmentsPerStep is that for malloc's free space, which also grows while its arenas find their size.
	fragmentsPerStep = 256 << 10
	// arenasSettleBytes is more than malloc's arenas gain in the second half of a run by the clock, as they settle.
	arenasSettleBytes = 12 << 20
	// sampleCost is the most that V8 takes from malloc for one sample and its stack.
	sampleCost = 512
	// holesPerStep is that for the number of its free blocks.
	holesPerStep = 2
	// addonBytes is the least gain of a function's blocks from malloc, and nodeBytes that of one in Node itself,
	// where V8's tables settle as code is compiled.
	addonBytes, nodeBytes = 128 << 10, 768 << 10
	// calmSeconds of readings are needed by the clock: RSS rises for a while in any process.
	calmSeconds = 20
)

// What counts in a test suite, whose runner keeps something of every file.
const (
	// minFiles give MinHeaps heaps, since no heap follows the last file.
	minFiles = 6
	// minRealms that one holder keeps show that it keeps whole files.
	minRealms = 2
	// suiteBytes is the least gain that counts if it keeps no test file whole: in all if the objects are the
	// program's, and otherwise for each file.
	suiteBytes = 1 << 20
	// outsidePerFile is the least gain outside JavaScript, for each file.
	outsidePerFile = 256 << 10
)
