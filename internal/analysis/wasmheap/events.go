// Package wasmheap holds what a recording says about the heaps inside WebAssembly, and judges each.
package wasmheap

// The types of event that describe a Wasm memory.
const (
	TypeGrow = "wasm_grow"
	TypeHeap = "wasm_heap"
)

// Grow is one growth of a memory.
type Grow struct {
	Instance string `json:"instance"`
	// Bytes is how much it grew by.
	Bytes int64 `json:"bytes"`
	From  int64 `json:"from"`
	To    int64 `json:"to"`
	// Caller is the function of Stack that called the allocator, or else its innermost.
	Caller string `json:"caller,omitempty"`
	// Stack has the innermost function first. It is missing if an untouched module's own code grew the memory.
	Stack []string `json:"stack,omitempty"`
}

// Heap is one memory at one reading. What could not be read is left out.
type Heap struct {
	Instance string `json:"instance"`
	// Memory is what is reserved: the size of the linear memory.
	Memory  int64 `json:"memory"`
	Maximum int64 `json:"maximum,omitempty"`
	Shared  bool  `json:"shared,omitempty"`
	*Allocator
	StaticData int64  `json:"static_data,omitempty"`
	StackPeak  *int64 `json:"stack_peak,omitempty"`
	StackSize  int64  `json:"stack_size,omitempty"`
}

// Allocator is the state of malloc's heap.
type Allocator struct {
	Name string `json:"allocator"`
	// InUse and Free are mallinfo's uordblks and fordblks.
	InUse       int64 `json:"in_use"`
	Free        int64 `json:"free"`
	LargestFree int64 `json:"largest_free"`
	// Map has a character for each CellSize bytes of the memory: a digit for how full a part of the
	// heap is, from 0 for empty to 9, or one of the Cell constants.
	Map      string `json:"map"`
	CellSize int64  `json:"cell_size"`
}

// The cells of a map that lie outside the heap.
const (
	CellStatic = 's'
	CellUnused = '.'
)

// The kinds of part of page_total.
const (
	PartJS      = "js"
	PartBuffers = "array_buffers"
	PartWasm    = "wasm"
)
