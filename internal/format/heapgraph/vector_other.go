//go:build !amd64

package heapgraph

var hasVectors = false

func vectorCommas(*byte, int, int, *uint32) int { panic("no vector code") }

func vectorNumbers(*window, []uint32, []uint64) int { panic("no vector code") }
