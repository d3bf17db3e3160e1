// Package e2e tests heapspy as a user runs it, against real Node, real Chromium and the real go tool
// pprof. Tests named TestNode* are repeated on each supported Node by make test-matrix.
package e2e
