// Package compare tells what changed between two profiles or two recordings, and whether that is
// over a budget.
package compare

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Sigmas is how many standard errors a change must exceed to be more than noise. With hundreds of
// functions, the usual two would fail most runs of an unchanged program.
const Sigmas = 5

// Budget is how much anything may grow: a share of what it was, or a size. The zero value allows
// everything. It is a flag's value.
type Budget struct {
	text    string
	amount  float64
	isShare bool
}

// Set parses "10%" or "5MiB".
func (b *Budget) Set(text string) error {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	amount, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isShare {
		amount /= 100
	} else {
		var size uint64
		size, err = humanize.ParseBytes(number)
		amount = float64(size)
	}
	if err != nil || !(amount >= 0) || math.IsInf(amount, 0) {
		return errors.New("give a share such as 10% or a size such as 5MiB")
	}
	*b = Budget{strings.TrimSpace(text), amount, isShare}
	if _, err := strconv.ParseFloat(b.text, 64); err == nil {
		b.text += " B"
	}
	return nil
}

func (b *Budget) String() string { return b.text }

// Type names the flag's value in the help.
func (b *Budget) Type() string { return "budget" }

// IsSet reports whether there is a budget.
func (b *Budget) IsSet() bool { return b.text != "" }

// Exceeded reports whether a size in bytes grew by more than the budget.
func (b *Budget) Exceeded(before, after float64) bool {
	allowed := b.amount
	if b.isShare {
		allowed *= before
	}
	return b.IsSet() && after-before > allowed
}

// Change is one function, or one metric of one target, on both sides.
type Change struct {
	Name   string  `json:"name"`
	File   string  `json:"file,omitempty"`
	Line   int     `json:"line,omitempty"`
	Target string  `json:"target,omitempty"`
	Metric string  `json:"metric,omitempty"`
	Old    float64 `json:"old"`
	New    float64 `json:"new"`
	// StandardError is that of the difference.
	StandardError float64 `json:"standard_error"`
	// Significant is set if the difference is more than noise.
	Significant bool `json:"significant"`
	OverBudget  bool `json:"over_budget"`
	// OldVerdict and NewVerdict are those of a series.
	OldVerdict string `json:"old_verdict,omitempty"`
	NewVerdict string `json:"new_verdict,omitempty"`
	// Ungated, if set, says why the budget does not apply.
	Ungated string `json:"ungated,omitempty"`
	// IsCount is set if the values count things. Else they are bytes.
	IsCount bool `json:"-"`
}

// Growth is the difference.
func (c Change) Growth() float64 { return c.New - c.Old }

func (c *Change) judge(budget Budget) {
	c.Old = math.Round(c.Old)
	c.New = math.Round(c.New)
	c.StandardError = math.Round(c.StandardError)
	if c.IsCount && budget.IsSet() && !budget.isShare {
		c.Ungated = "a count"
	}
	c.Significant = math.Abs(c.Growth()) > Sigmas*c.StandardError
	c.OverBudget = c.Significant && c.Ungated == "" && budget.Exceeded(c.Old, c.New)
}

// Result is a whole comparison.
type Result struct {
	// Total's Name says what was added up.
	Total Change
	// Changes has the largest growth in bytes first.
	Changes  []Change
	Budget   Budget
	Warnings []string
}

// OverBudget reports whether the total or any one change is over the budget.
func (r *Result) OverBudget() bool {
	return r.Total.OverBudget || slices.ContainsFunc(r.Changes, func(c Change) bool { return c.OverBudget })
}

func (r *Result) judge() {
	r.Total.judge(r.Budget)
	for i := range r.Changes {
		r.Changes[i].judge(r.Budget)
	}
	bytes := func(c Change) float64 {
		if c.IsCount {
			return 0
		}
		return c.Growth()
	}
	slices.SortFunc(r.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(bytes(b), bytes(a)), cmp.Compare(b.Growth(), a.Growth()), cmp.Compare(a.Name, b.Name))
	})
}

// inherit keeps the warnings of both sides, since what is missing from one looks like a change.
func (r *Result) inherit(before, after []string) {
	for _, warning := range before {
		r.Warnings = append(r.Warnings, "old: "+warning)
	}
	for _, warning := range after {
		r.Warnings = append(r.Warnings, "new: "+warning)
	}
}

// unequal reports two lengths of time that are too far apart to have seen the same work.
func unequal(a, b float64) bool {
	const ratio, seconds = 2, 2
	return min(a, b) > 0 && max(a, b) > ratio*min(a, b) && math.Abs(a-b) > seconds
}
