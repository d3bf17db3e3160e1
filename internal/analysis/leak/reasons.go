package leak

// A Reason is a code with the numbers behind it. Each code says which fields it sets. Package report has the words.
type Reason struct {
	Code   Code   `json:"code"`
	Target string `json:"target,omitempty"`
	// Subject is a metric, a function, a class or a rule's id.
	Subject string  `json:"subject,omitempty"`
	Amount  float64 `json:"amount,omitempty"`
	Limit   float64 `json:"limit,omitempty"`
	Bytes   float64 `json:"bytes,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	// Rate is for each cycle if the run had cycles, and else for each minute. That of a metric is always for each minute.
	Rate float64 `json:"rate,omitempty"`
	// Needs is a run that would settle the doubt, if that is known.
	Needs *Span `json:"needs,omitempty"`
}

// Span is the length of a run. One of the two is set.
type Span struct {
	Cycles  int     `json:"cycles,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

// Code is the kind of a Reason.
type Code string

// The grounds of a verdict.
const (
	NothingGrows     Code = "nothing-grows"
	PilesUp          Code = "piles-up"           // Subject is the function
	OutOfMemory      Code = "out-of-memory"      // Target
	MetricRises      Code = "metric-rises"       // Target, Subject, Rate
	SiteUncertain    Code = "site-uncertain"     // the first site says why
	NoHolder         Code = "no-holder"          // Target, Subject, Rate: a metric rises, and no holder explains it
	NoFunction       Code = "no-function"        // Target, Subject, Rate: a metric rises, and no function's samples do
	MetricUnclear    Code = "metric-unclear"     // Target, Subject
	GrowsOutside     Code = "grows-outside"      // Target, Subject, Rate: memory outside JavaScript rises over a level heap
	WasmFragmented   Code = "wasm-fragmenting"   // Target, Subject is the instance, Rate by the minute
	MallocRises      Code = "malloc-rises"       // Target, Subject, Rate: and malloc was not sampled
	MallocFragmented Code = "malloc-fragmenting" // Target, Rate by the minute
	PartRises        Code = "part-rises"         // Target, Subject is a part of RSS, Rate by the minute
	PartUnseen       Code = "unseen"             // Findings.Unseen says what
	Shrinks          Code = "shrinks"            // each file is smaller than the one before
	NothingRead      Code = "nothing-read"
	NoEvidence       Code = "no-evidence"  // the recording ends before the first checkpoint
	FewFiles         Code = "few-files"    // Limit
	FewCycles        Code = "few-cycles"   // Amount of Limit
	FewReadings      Code = "few-readings" // Amount of Limit
)

// Why growth is uncertain.
const (
	Slowing       Code = "slowing"
	MayWander     Code = "may-wander" // it gains little beside what it held already
	MayBeInFlight Code = "may-be-in-flight"
	BeganLate     Code = "began-late"
	TooSmall      Code = "too-small"      // Amount entries of Bytes in all
	Filling       Code = "filling"        // Subject has Amount of Limit, and Bytes when full. It can also dismiss
	Timeouts      Code = "timeouts"       // of Seconds each
	Expires       Code = "expires"        // after Seconds, if known
	PartlyFreed   Code = "partly-freed"   // once the program was idle
	SameFunction  Code = "same-function"  // Subject also fills a holder that will let go
	MayBeTrimmed  Code = "may-be-trimmed" // no heap was seen, and the source bounds or trims what the function adds to
	TwoHeaps      Code = "two-heaps"
	MayBeCode     Code = "may-be-code" // too little to tell from compiled code
)

// Why growth is dismissed, or a series is explained.
const (
	ByRule       Code = "rule"         // Subject is its id
	OnlyNative   Code = "only-native"  // buffers that the runtime fills up to a bound of its own
	Flattened    Code = "flattened"    // V8's one copy of each of a fixed number of concatenated strings
	LibrarysOwn  Code = "librarys-own" // a few tiny entries, which the package Subject makes and keeps
	TestRecords  Code = "test-records" // what a test runner keeps of each file
	Stopped      Code = "stopped"
	Full         Code = "full" // Subject has reached Limit
	Unsteady     Code = "unsteady"
	Freed        Code = "freed" // once the program was idle
	NoHolderGrew Code = "no-holder-grew"
	FollowsHeap  Code = "follows-heap" // RSS, or the space that V8 keeps spare
)

// Remarks on a leak.
const (
	BoundTooHigh   Code = "bound-too-high"   // Subject is bounded at Limit
	KeepsTestFiles Code = "keeps-test-files" // Amount of them
	LongTimeouts   Code = "long-timeouts"    // of Seconds each
)

// Why a run was cut short.
const (
	TargetEnded  Code = "target-ended"
	Interrupted  Code = "interrupted"
	TimeRanOut   Code = "time-ran-out"
	ActionFailed Code = "action-failed"
	// Unfinished is a run that is still going on, or whose heapspy was killed.
	Unfinished Code = "unfinished"
)
