package heapgraph

import "golang.org/x/sys/cpu"

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasPOPCNT

// vectorCommas is the loop of listCommas. The blocks must lie within buf, and list must have room for 8 more than they hold.
//
//go:noescape
func vectorCommas(buf *byte, at, blocks int, list *uint32) (count int)

// vectorNumbers converts the numbers between commas, four at a time, until one of the four is
// not short and plain. values must have room for all.
//
//go:noescape
func vectorNumbers(buf *window, commas []uint32, values []uint64) (count int)
