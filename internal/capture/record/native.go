package record

import (
	"context"
	"errors"

	"github.com/heapspy/heapspy/internal/capture/native"
)

// Native is the Source that samples malloc in Node processes. It comes after V8's sampler.
func Native(run *Run, tracker *native.Tracker) Source { return nativeSource{tracker, run} }

type nativeSource struct {
	*native.Tracker
	run *Run
}

// Collect implements Source.
func (s nativeSource) Collect(context.Context) error {
	defer s.Close()
	if !s.Sampled() {
		return errors.New("--native sampled nothing, since it needs the main thread of a Node process")
	}
	s.AddTo(&s.run.Set)
	return nil
}
