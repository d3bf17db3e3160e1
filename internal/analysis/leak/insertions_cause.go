package leak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol"
)

// Cause is what watching a leak's holder adds to its first Site.
type Cause struct {
	// AddedAt is the stack that adds to the holder, the innermost frame first. Each Line is that of the call.
	AddedAt []Call `json:"added_at,omitempty"`
	// AlsoAddedAt has the program's other calls that add to it.
	AlsoAddedAt []Call `json:"also_added_at,omitempty"`
	// MadeBy is the function that allocates most of the bytes, if that is not the one that adds them.
	MadeBy *Function `json:"made_by,omitempty"`
	// HolderOwner is the package whose code keeps the holder, or NodeOwner. It is empty if the program's does, or if that is not known.
	HolderOwner string `json:"holder_owner,omitempty"`
	// Entry names what the browser keeps, such as "resize listener of window".
	Entry   string   `json:"entry,omitempty"`
	Release *Release `json:"release,omitempty"`
	// Counted is set if the leak is, or comes with, a rise in workers, object URLs or CSS rules.
	Counted *Counted `json:"counted,omitempty"`

	// subjects are the growths and the count that the leak consists of, and makers all who allocated for it.
	subjects []Subject
	makers   []Maker
	// origin is equal for leaks that one call causes.
	origin string
}

const (
	// distantFrames between an insertion and the program's frame are a framework's work, which that frame may only have set off.
	distantFrames = 12
	// tellingSamples are more than a function gets by being mistaken for another whose objects are of the same size.
	tellingSamples = 20
)

// Adder is the call in AddedAt that lies in the site's function, or nil.
func (s *Site) Adder() *Call {
	if i := slices.IndexFunc(s.AddedAt, func(c Call) bool { return c.Name == s.Name }); i >= 0 {
		return &s.AddedAt[i]
	}
	return nil
}

// NodeOwner is the HolderOwner of what Node's own modules keep.
const NodeOwner = "Node"

// causeOf is what the heaps alone tell of a leak's cause.
func (j *judgement) causeOf(group []*candidate, blame Blame) Cause {
	first := group[0]
	cause := Cause{makers: blame.Makers, Release: first.Release}
	// No object that the program's own callback refers to would remove that callback, and a realm has objects of all sorts.
	isOwnCallback := (first.kind == Listener || first.kind == Timer) && first.Closure.isOwn()
	mayEndByKept := !isOwnCallback && blame.Realms < minRealms
	if i := slices.IndexFunc(first.Kept, func(k Kept) bool { return k.In.isOwn() }); i >= 0 && mayEndByKept {
		cause.Release = &first.Kept[i].Release
	}
	for _, c := range group {
		cause.subjects = append(cause.subjects, Subject{Growth: slices.Index(j.Heaps.Growths, c.Growth)})
	}
	switch {
	case blame.isForRealms():
		cause.HolderOwner = blame.Closure.Package
	case first.kind.isCallback():
		// An emitter only keeps what it is given.
	case first.Package != "":
		cause.HolderOwner = first.Package
	case first.Adder.isOwn(), j.isSuite && len(blame.Makers) == 0:
		// A program may hang its own holder on one of Node's modules, as Jest's files must in order to share one.
	case strings.HasPrefix(first.RetainedBy[0], "module node:") && first.kind.MayBeCache() && !first.isInClosure():
		cause.HolderOwner = NodeOwner
	}
	return cause
}

// isInClosure reports a holder that is reached through a function, such as a callback that the program gave to Node.
func (g *Growth) isInClosure() bool {
	return len(g.Steps) > 0 && slices.ContainsFunc(g.Steps[1:], func(s Step) bool { return s.Class == "Function" })
}

// owner goes by whose code adds to the holder. Node's emitters and timers only keep what they are given.
func (i Insertion) owner(kind Kind) string {
	at := slices.IndexFunc(i.Calls, func(c Call) bool { return c.Origin() <= symbol.Library })
	switch {
	case at >= 0 && i.Calls[at].Package != "":
		return i.Calls[at].Package
	case at != 0 && kind.MayBeCache():
		return NodeOwner
	}
	return ""
}

// nameAdders leads each leak with the function that adds to its holder, and joins the leaks that one call causes.
func nameAdders(j *judgement) {
	insertions := insertionsOf(j.history, j.Name)
	var leaks [][]Site
	for _, sites := range j.leaks {
		sites = leadWithAdder(sites, insertionsInto(sites[0].subjects, insertions))
		sites[0].nameOtherListeners(j.Heaps, insertions)
		same := slices.IndexFunc(leaks, func(other []Site) bool { return isSameLeak(&other[0], &sites[0]) })
		if same < 0 {
			leaks = append(leaks, sites)
		} else {
			leaks[same] = joinLeaks(leaks[same], sites)
		}
	}
	j.leaks = leaks
}

// insertionsInto gives those of the first subject that has any in the program's code, or else any at all.
func insertionsInto(subjects []Subject, insertions []Insertion) (found []Insertion) {
	for _, subject := range subjects {
		into := slices.DeleteFunc(slices.Clone(insertions), func(i Insertion) bool { return i.Subject != subject })
		if len(into) > 0 && into[0].ownCall() >= 0 {
			return into
		}
		if len(found) == 0 {
			found = into
		}
	}
	return found
}

func (i Insertion) ownCall() int {
	return slices.IndexFunc(i.Calls, func(c Call) bool { return c.isOwn() })
}

func (c Call) function() Function {
	c.Line = c.FunctionLine
	return c.Function
}

func leadWithAdder(sites []Site, insertions []Insertion) []Site {
	if len(insertions) == 0 {
		return sites
	}
	lead, insertion := sites[0], insertions[0]
	lead.AddedAt = insertion.Calls
	lead.origin = insertion.origin()
	lead.HolderOwner = insertion.owner(lead.Kind)
	lead.nameEntry(insertion.What)
	at := lead.adderIn(insertion)
	if at < 0 {
		return leadWithRecent(lead, sites[1:], insertion)
	}
	if insertion.distanceTo(at) > nearFrames {
		lead.forgetEntryRelease()
		lead.Callback = nil
	}
	lead.Release = cmp.Or(insertion.Release, lead.Release)
	if adder := insertion.Calls[at].function(); adder.Name != lead.Name {
		madeMost := len(lead.makers) > 0 && lead.makers[0].Name == lead.Name
		if lead.isOwn() && madeMost {
			lead.MadeBy = new(lead.Function)
		}
		lead.Function = adder
	}
	lead.AddedBy = nil
	for _, other := range insertions[1:] {
		if at := lead.adderIn(other); at >= 0 && !slices.ContainsFunc(append(lead.AlsoAddedAt, *lead.Adder()), other.Calls[at].isAt) {
			lead.AlsoAddedAt = append(lead.AlsoAddedAt, other.Calls[at])
		}
	}
	return foldMakers(lead, sites[1:])
}

// leadWithRecent is for a stack on which the program's frames, if it has any, only set the work off. It picks among
// the functions that ran just before: the one that made most of the leak, or else the latest.
func leadWithRecent(lead Site, others []Site, insertion Insertion) []Site {
	if end := slices.IndexFunc(insertion.Calls[1:], func(c Call) bool { return c.Earlier || c.isOwn() || c.Skipped > 0 }); end >= 0 {
		lead.AddedAt = insertion.Calls[:end+1]
	}
	lead.forgetEntryRelease()
	if len(insertion.Recent) == 0 {
		if lead.Function == unknownFunction {
			lead.Function = lead.AddedAt[0].function()
		}
		return append([]Site{lead}, others...)
	}
	before := lead.Function
	lead.Function = insertion.Recent[0]
	for _, maker := range lead.makers {
		if maker.Samples >= tellingSamples && slices.ContainsFunc(insertion.Recent, func(f Function) bool { return f.Name == maker.Name }) {
			lead.Function = maker.Function
			lead.Stack = maker.Stack
			break
		}
	}
	if lead.Name != before.Name && !slices.Contains(lead.Stack, lead.Function) {
		lead.Stack = nil
	}
	lead.origin = lead.Name + scopeOf(lead.HolderOwner)
	lead.Callback = nil
	return foldMakers(lead, others)
}

// forgetEntryRelease is for an entry that is a library's own object, and not one that the program was given.
func (s *Site) forgetEntryRelease() {
	if s.Release != nil && s.Release.Variable == "" {
		s.Release = nil
	}
}

// scopeOf makes the packages of one scope count as one library.
func scopeOf(library string) string {
	scope, _, _ := strings.Cut(library, "/")
	return scope
}

func (c Call) isAt(other Call) bool { return c.Function == other.Function }

// foldMakers charges the whole leak to the lead, but for the share of another function that adds to the holder too.
func foldMakers(lead Site, others []Site) []Site {
	sites := []Site{lead}
	for _, other := range others {
		if other.Name != lead.Name && slices.ContainsFunc(lead.AlsoAddedAt, func(c Call) bool { return c.Name == other.Name }) {
			sites = append(sites, other)
		} else {
			sites[0].absorb(other)
		}
	}
	return sites
}

// Total is the first of a leak's sites, with the bytes and the rate of them all.
func Total(sites []Site) Site {
	total := sites[0]
	for _, other := range sites[1:] {
		total.absorb(other)
	}
	return total
}

func (s *Site) absorb(other Site) {
	s.Bytes += other.Bytes
	rate := new(s.Rate() + other.Rate())
	if s.PerCycle != nil {
		s.PerCycle = rate
	} else {
		s.PerMinute = rate
	}
}

// adderIn picks the call to change, or returns -1.
func (s *Site) adderIn(insertion Insertion) int {
	isMaker := func(c Call) bool {
		return slices.ContainsFunc(s.makers, func(m Maker) bool { return m.Name == c.Name })
	}
	at := insertion.ownCall()
	switch {
	case at < 0:
	case insertion.distanceTo(at) > distantFrames && !isMaker(insertion.Calls[at]):
		return -1
	case s.Kind.isCallback():
		// The program's own emitter keeps what it is given. The fault is with the function that subscribed.
		if subscriber := slices.IndexFunc(insertion.Calls, func(c Call) bool { return c.Name == s.Name }); subscriber > at && at == 0 {
			return subscriber
		}
	}
	return at
}

// distanceTo counts the frames from the insertion to a call. One in an earlier task is always distant.
func (i Insertion) distanceTo(at int) (frames int) {
	if i.Calls[at].Earlier {
		frames = distantFrames + 1
	}
	for _, call := range i.Calls[:at+1] {
		frames += call.Skipped
	}
	return frames + at
}

// origin is the program's call into other code. It is empty if the program adds to the holder itself.
func (i Insertion) origin() string {
	at := i.ownCall()
	isIntoBrowser := i.Metric != "" || i.What != ""
	addsItself := at == 0 && !isIntoBrowser
	if at < 0 || addsItself {
		return ""
	}
	origin := fmt.Sprint(i.Calls[at].File, i.Calls[at].Line)
	if i.distanceTo(at) > distantFrames {
		// One render can set off leaks in several libraries.
		origin += scopeOf(i.Calls[0].Package)
	}
	return origin
}

// nameEntry puts the words of a page's author in place of the browser's classes.
func (s *Site) nameEntry(what string) {
	at := slices.Index(s.RetainedBy, s.Holder)
	if what == "" || at < 0 {
		return
	}
	s.Entry = what
	if s.Kind != Listener {
		return
	}
	rest := s.RetainedBy[at+1:]
	for len(rest) > 0 && !strings.Contains(rest[0], "Function") {
		rest = rest[1:]
	}
	s.RetainedBy = append([]string{what}, rest...)
	s.Holder = what
}

// nameOtherListeners does the same for the listeners among a leak's other holders.
func (s *Site) nameOtherListeners(heaps *Heaps, insertions []Insertion) {
	s.OtherChains = slices.Clone(s.OtherChains)
	for _, i := range insertions {
		isOfLeak := i.Metric == "" && slices.Contains(s.subjects, i.Subject)
		if !isOfLeak || !strings.Contains(i.What, " listener of ") {
			continue
		}
		for k, chain := range s.OtherChains {
			if slices.Equal(chain, heaps.Growths[i.Growth].RetainedBy) {
				s.OtherChains[k] = []string{i.What}
			}
		}
	}
}

func isSameLeak(a, b *Site) bool {
	switch {
	case a.IsLeak() != b.IsLeak():
		return false
	case a.Counted.isOfWorkers() && b.holdsWorker(), b.Counted.isOfWorkers() && a.holdsWorker():
		return true
	case a.follows(b), b.follows(a):
		return true
	}
	return a.origin != "" && a.origin == b.origin
}

// follows reports a library's records of objects that another leak keeps alive, such as its weak references to them.
// One function causes both, and only the other has a way to release them.
func (s *Site) follows(other *Site) bool {
	isBeside := s.Name == other.Name && s.HolderOwner != "" && s.HolderOwner == other.HolderOwner
	onlyOtherHasRelease := s.Release == nil && other.Release != nil
	return isBeside && onlyOtherHasRelease && s.Bytes < other.Bytes
}

// joinLeaks keeps the holder of the larger, and lists the other's chain beside it.
func joinLeaks(a, b []Site) []Site {
	if b[0].Bytes > a[0].Bytes {
		a, b = b, a
	}
	lead, other := a[0], b[0]
	if !lead.isOwn() && other.Function != unknownFunction {
		lead.Function = other.Function
		lead.Stack = other.Stack
	}
	lead.Counted = cmp.Or(lead.Counted, other.Counted)
	lead.Release = cmp.Or(lead.Release, other.Release)
	lead.DOMNodes += other.DOMNodes
	lead.subjects = slices.Concat(lead.subjects, other.subjects)
	lead.OtherChains = slices.Concat(lead.OtherChains, [][]string{other.RetainedBy}, other.OtherChains)
	return foldMakers(lead, slices.Concat(a[1:], b))
}
