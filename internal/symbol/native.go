package symbol

// NodeBinary is the File of the native functions of Node and V8, which makes them the runtime's.
const NodeBinary = nodeScheme + "native"

// IsStandardLibrary reports a function of C++'s or Rust's standard library, which is compiled into its user.
func IsStandardLibrary(name string) bool { return isStandardLibrary(name) }
