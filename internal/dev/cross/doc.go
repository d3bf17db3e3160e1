// Package cross runs heapspy's main jobs on the builds that this machine cannot run by itself: Windows under
// Wine, and Linux on arm64 under QEMU. Its tests need the build tag cross, and make test-cross runs them.
package cross
