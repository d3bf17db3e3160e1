//go:build !linux

package memcopy

import (
	"context"
	"errors"
)

// CanTrace returns nil if Trace is permitted.
func CanTrace(int) error { return ErrSystem }

// PagesSize is the bytes of V8's pages in a process that can be traced.
func PagesSize(int) (int64, error) { return 0, ErrSystem }

// Trace copies a process from outside, which only Linux allows.
func Trace(context.Context, int, Limits) (*Copy, error) { return nil, ErrSystem }

func allocate(length int, _ bool) ([]byte, error) { return make([]byte, length), nil }

func (*store) mapFile(string, int64) ([]byte, error) { return nil, errors.ErrUnsupported }

func (s *store) free() { *s = store{} }

// spill leaves it to the system, which has no cgroups and swaps.
func (*store) spill() error { return nil }
