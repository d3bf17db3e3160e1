// The helper is an N-API addon that samples malloc inside a running Node. It can be switched off but never
// unloaded, since a thread may be inside a hook at any time. `make helper` rebuilds it.
//
// A hook runs on any thread, under any of the program's locks. So it calls neither malloc nor V8, and
// takes only the helper's own lock, which is never held across a call that could take another.
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)
#pragma GCC visibility push(hidden)

// Fibonacci hashing, whose high bits are the best mixed.
static inline uint64_t mix(uint64_t value) { return value * 0x9e3779b97f4a7c15; }

// hooks.c: what the program calls instead of malloc and its kin.

enum { HOOK_COUNT = 8 };
struct hook {
  const char *name;
  void *function;
};
extern const struct hook hooks[HOOK_COUNT];

// sampling is the number of the run that is under way, or 0.
extern uint32_t sampling;
// The allowance multiplies the time that samples may take.
void start_sampling(uint32_t run, double interval, double allowance, bool while_idle);
void renew_lease(void);

// got.c: the tables through which each loaded object calls other objects.

// Points every loaded object at the hooks while sampling, and back at the originals otherwise.
void rebind_all(void);
// Changes whenever an object is loaded or unloaded.
uint64_t loader_generation(void);
// Reports an address in the segment that has Node's functions and V8's.
bool is_nodes_code(uintptr_t address);

// store.c: records, the totals of each stack, and the sampled blocks that are alive. native/wire.go reads these layouts.

enum record_kind { RECORD_STACK = 1, RECORD_FUNCTION };

// A stack is words, the innermost first. Each is an address, or this bit and the id of a JavaScript function.
#define JS_FRAME ((uint64_t)1 << 63)

// A function is this, and then its name and its script's name in UTF-16.
struct js_function {
  uint32_t line, column, name_length, url_length;
};

struct totals {
  // id is the stack's record. It is 0 for all the stacks that came once the records were full.
  uint64_t id;
  double samples, bytes, variance, live_samples, live_bytes, live_variance;
};

// Changes since the last call. They stay as they are until the next call.
struct changes {
  const void *records;
  size_t record_bytes;
  const struct totals *totals;
  size_t total_count;
};

bool reset_store(void);
// Gives equal records the same id, counted from 1. The size is in whole words. It returns 0 if there is no room.
uint32_t intern(uint32_t run, enum record_kind kind, const void *bytes, size_t size);
void add_sample(uint32_t run, uint32_t stack, void *block, double weight, double variance);
void remove_sample(void *block);
uint32_t live_sample_count(void);
struct changes take_changes(void);

enum { BUCKET_BITS = 17 };
// The first sampled block of each bucket, or 0. Nearly every free ends with one look at this.
extern uint32_t buckets[1 << BUCKET_BITS];
static inline uint32_t *bucket_of(const void *block) { return &buckets[mix((uintptr_t)block) >> (64 - BUCKET_BITS)]; }

// unwind.c: the calling thread's stack, as a record.

uint32_t intern_own_stack(uint32_t run);

// javascript.c: the JavaScript functions on a thread's stack.

// Reports whether this build of V8 says where things are, and the kernel lets the helper read them safely.
bool learn_v8_layout(void);
size_t js_frames(uint32_t run, uintptr_t frame, uint64_t *frames, size_t room);

#pragma GCC visibility pop
