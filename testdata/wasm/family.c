// Every way into the allocator, with sizes that tell the callers apart. README.md has the right answers.
#include <emscripten.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#define API EMSCRIPTEN_KEEPALIVE __attribute__((noinline))

// Keeps the optimiser from removing an allocation that nothing reads.
static void* volatile sink;

API void by_malloc(void) { sink = malloc(1000); }

API void by_calloc(void) { sink = calloc(20, 100); }

API void by_realloc(void) {
  sink = malloc(100);
  sink = realloc(sink, 3000);
}

API void by_aligned_alloc(void) { sink = aligned_alloc(256, 4096); }

API void by_posix_memalign(void) {
  void* block;
  if (posix_memalign(&block, 512, 5000) == 0) sink = block;
}

API void all_freed(void) {
  free(sink = malloc(6000));
  free(sink = calloc(1, 6000));
  free(sink = realloc(sink = malloc(10), 6000));
  free(sink = aligned_alloc(64, 6400));
}

// Takes memory behind the allocator's back, so that its heap comes in two pieces.
API void split_heap(void) {
  sink = sbrk(65536);
  sink = malloc(1 << 20);
}

API size_t heap_in_use(void) { return mallinfo().uordblks; }
API size_t heap_free(void) { return mallinfo().fordblks; }
