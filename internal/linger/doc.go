// Package linger keeps an inspector's socket open for a moment after heapspy has let go of it.
//
// Node dereferences null if it writes a message just as its client's socket closes, and a killed
// heapspy cannot choose its moment. So a second process holds a copy of each socket. Once heapspy has
// let go, by choice or by death, that process reads until the target is quiet, and then closes it.
package linger
