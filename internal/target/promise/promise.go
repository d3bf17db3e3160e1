// Package promise makes a JavaScript promise safe to await through the inspector.
package promise

// Held wraps an expression for Runtime.evaluate with awaitPromise. V8 holds the promise weakly, and
// answers "Promise was collected" if a collection falls between its settling and the inspector's
// reaction. The wrapper holds it from its settling until one microtask after that reaction, so only a
// promise that nothing can settle is still collected.
func Held(expression string) string {
	return "((promise) => { (async () => { try { await promise; } catch {} await 0; promise; })(); return promise; })" +
		"((async () => await (" + expression + "\n))())"
}
