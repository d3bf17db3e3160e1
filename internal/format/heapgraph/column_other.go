//go:build !linux

package heapgraph

func newColumn[T any](length int) []T { return make([]T, length) }
