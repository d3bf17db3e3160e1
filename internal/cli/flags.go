package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/capture/sampler"
)

// parsedFlag is a flag that is checked as it is read, so that a bad value is an error of usage
// before anything is contacted.
type parsedFlag[T any] struct {
	value      *T
	parse      func(string) (T, error)
	kind, text string
}

func (f *parsedFlag[T]) String() string { return f.text }
func (f *parsedFlag[T]) Type() string   { return f.kind }

func (f *parsedFlag[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	f.text = text
	return err
}

// durationFlag takes 30s, 5m or a bare number of seconds.
func durationFlag(value *time.Duration) *parsedFlag[time.Duration] {
	return &parsedFlag[time.Duration]{value: value, kind: "D", parse: func(text string) (time.Duration, error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		length, err := time.ParseDuration(text)
		if err != nil || length <= 0 {
			return 0, errors.New("give a time above zero, such as 30s, 5m or 30")
		}
		return length, nil
	}}
}

// intervalFlag takes only what V8 can: half a byte aborts it.
func intervalFlag(value *int64) *parsedFlag[int64] {
	return &parsedFlag[int64]{value: value, kind: "SIZE", parse: func(text string) (int64, error) {
		size, err := parseSize(text)
		if err != nil || size < 1 || size > sampler.MaxInterval {
			return 0, errors.New("give whole bytes from 1 to 1GiB, such as 4096 or 32KiB")
		}
		return size, nil
	}}
}

// countFlag takes a whole number from 1 up.
func countFlag(value *int) *parsedFlag[int] {
	return &parsedFlag[int]{value: value, kind: "N", parse: func(text string) (int, error) {
		count, err := strconv.ParseInt(text, 10, 32)
		if err != nil || count < 1 {
			return 0, errors.New("give a whole number from 1 up")
		}
		return int(count), nil
	}}
}

// addChoice adds a flag that takes one of a few words. The first is the default.
func addChoice[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	*value = choices[0]
	cmd.Flags().Var(&parsedFlag[T]{value: value, kind: strings.Join(words, "|"), text: words[0], parse: func(text string) (T, error) {
		if !slices.Contains(words, text) {
			return "", fmt.Errorf("give one of %s", strings.Join(words, ", "))
		}
		return T(text), nil
	}}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

var sizePattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?([A-Za-z]*)$`)

// parseSize reads a whole number of bytes, with or without a unit.
func parseSize(text string) (int64, error) {
	if parts := sizePattern.FindStringSubmatch(text); parts != nil {
		number, _ := strconv.ParseFloat(parts[1], 64)
		unit, err := humanize.ParseBytes("1" + parts[2])
		if size := number * float64(unit); err == nil && size < 1<<53 && math.Abs(size-math.Round(size)) < 1e-6 {
			return int64(math.Round(size)), nil
		}
	}
	return 0, fmt.Errorf("%q is not a whole number of bytes, such as 4096 or 32KiB", text)
}

func addOutput(cmd *cobra.Command, path *string, fallback string) {
	cmd.Flags().StringVarP(path, "output", "o", "", "save to this `FILE` (default "+fallback+", numbered if that exists)")
}

func addSourceMaps(cmd *cobra.Command, folders *[]string) {
	cmd.Flags().StringArrayVar(folders, "source-maps", nil, "look in this `DIR` for source maps that were not deployed (repeatable)")
}
