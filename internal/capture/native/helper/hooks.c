// A counter counts down the bytes to its next sample. The distances are exponential, so every byte has the
// same chance, and a sample's weight makes up for all the blocks that were passed over.
//
// Each thread, caller and order of size has its own counter, whose interval widens if its samples take too long.
// So a function that churns through gigabytes costs little, and does not blur the one beside it that leaks.
#include "helper.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#define MILLISECOND ((int64_t)1000000)

// An account pays for samples with one part in `share` of the process's CPU time, and can save up to `savings`.
struct account {
  int64_t debt, updated;
};
struct terms {
  int64_t share, savings, debt_per_doubling;
};
// A counter's debt doubles its interval. The debt of all together doubles what each sample is charged to its counter.
static const struct terms counter_terms = {400, 40 * MILLISECOND, 2 * MILLISECOND};
static const struct terms process_terms = {100, 100 * MILLISECOND, 4 * MILLISECOND};

// A sample that took longer than this was preempted, or met its functions for the first time.
#define SLOWEST_SAMPLE (MILLISECOND / 10)
// The helper's timer notices within seconds that heapspy is gone. This is for a program whose event loop never turns.
#define LEASE (300000 * MILLISECOND)

enum {
  COUNTER_BITS = 11,
  MOST_DOUBLINGS = 20,
  // Every interval also doubles for this many live samples, which keeps their table sparse.
  SAMPLES_PER_DOUBLING = 8192,
  // After this many bytes, a counter is reviewed for whether it still needs its wide interval.
  LONGEST_STRIDE = 16 << 20,
};

// Two threads that happen to share a counter race on it, which can lose them a few bytes of counting and no more.
static struct counter {
  int64_t countdown;
  float interval;
  // sample_due is clear if the countdown leads only to a review.
  bool sample_due;
  struct account account;
} counters[1 << COUNTER_BITS];

uint32_t sampling;
static struct account process_account;
static double base_interval, time_allowance;
static bool earns_while_idle;
static int64_t lease_end;
static uint64_t random_state;

static int64_t read_clock(clockid_t clock) {
  struct timespec time = {0};
  clock_gettime(clock, &time);
  return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

// Accounts go by CPU time, since a process on a busy machine, or with a quota, gets only part of the time that passes.
static int64_t account_time(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID) + (earns_while_idle ? now() : 0); }

void renew_lease(void) { STORE(lease_end, now() + LEASE); }

void start_sampling(uint32_t run, double interval, double allowance, bool while_idle) {
  earns_while_idle = while_idle;
  int64_t time = account_time();
  for (size_t i = 0; i < 1 << COUNTER_BITS; i++) {
    counters[i] = (struct counter){.interval = interval, .account = {-counter_terms.savings, time}};
  }
  process_account = (struct account){-process_terms.savings, time};
  base_interval = interval;
  time_allowance = allowance;
  random_state = now();
  renew_lease();
  __atomic_store_n(&sampling, run, __ATOMIC_RELEASE);
}

// Charges an account, and returns the number of doublings that its debt then calls for.
static int64_t charge(struct account *account, const struct terms *terms, int64_t cost, int64_t time) {
  int64_t debt = LOAD(account->debt) + cost - (time - LOAD(account->updated)) / terms->share;
  int64_t deepest = MOST_DOUBLINGS * terms->debt_per_doubling;
  debt = debt < -terms->savings ? -terms->savings : debt > deepest ? deepest : debt;
  STORE(account->debt, debt);
  STORE(account->updated, time);
  return debt > 0 ? debt / terms->debt_per_doubling : 0;
}

static void adjust_interval(struct counter *counter, int64_t cost, int64_t time) {
  int64_t surcharge = charge(&process_account, &process_terms, cost, time);
  int64_t doublings = charge(&counter->account, &counter_terms, cost << surcharge, time);
  counter->interval = ldexp(base_interval, doublings + live_sample_count() / SAMPLES_PER_DOUBLING);
}

static double draw_distance(double mean) {
  uint64_t bits = mix(__atomic_add_fetch(&random_state, 1, __ATOMIC_RELAXED));
  bits = mix(bits ^ bits >> 32);
  bits = mix(bits ^ bits >> 32);
  double uniform = ((bits >> 11) + 1) * 0x1p-53;
  return -log(uniform) * mean;
}

// Returns the time that it took.
static int64_t take_sample(uint32_t run, void *block, size_t size, double interval) {
  int64_t began = now();
  double chance = -expm1(-(double)size / interval);
  double weight = size / chance;
  add_sample(run, intern_own_stack(run), block, weight, weight * weight * (1 - chance));
  int64_t took = now() - began;
  return took < SLOWEST_SAMPLE ? took : SLOWEST_SAMPLE;
}

// Runs for the block that took a countdown below zero.
static __attribute__((noinline)) void *review(struct counter *counter, void *block, size_t size) {
  int error = errno;
  int64_t overshoot = -counter->countdown;
  counter->countdown = LONGEST_STRIDE;
  if (now() > LOAD(lease_end)) STORE(sampling, 0);
  uint32_t run = __atomic_load_n(&sampling, __ATOMIC_ACQUIRE);
  if (run != 0) {
    // The part of the block beyond the countdown has not had its chance yet.
    bool chosen = counter->sample_due || draw_distance(counter->interval) < overshoot;
    int64_t cost = chosen && block != NULL && size > 0 ? take_sample(run, block, size, counter->interval) : 0;
    adjust_interval(counter, cost / time_allowance, account_time());
    double distance = draw_distance(counter->interval);
    counter->sample_due = distance <= LONGEST_STRIDE;
    counter->countdown = distance <= LONGEST_STRIDE ? distance : LONGEST_STRIDE;
  }
  errno = error;
  return block;
}

// Counts a block, and returns its counter if that is due for review. It must be inlined into the hook, whose caller it takes.
static inline __attribute__((always_inline)) struct counter *count(size_t size) {
  uintptr_t source = (uintptr_t)__builtin_return_address(0) ^ (uintptr_t)__builtin_thread_pointer();
  struct counter *counter = &counters[mix(source + __builtin_clzl(size | 1)) >> (64 - COUNTER_BITS)];
  // A size that could never be had may wrap the countdown, which the next review sets right.
  int64_t left = (uint64_t)counter->countdown - size;
  counter->countdown = left;
  return __builtin_expect(left < 0 || size > INT64_MAX, false) ? counter : NULL;
}

static inline __attribute__((always_inline)) void *counted(void *block, size_t size) {
  struct counter *due = block == NULL ? NULL : count(size);
  return due == NULL ? block : review(due, block, size);
}

static inline bool may_be_sampled(void *block) { return __builtin_expect(LOAD(*bucket_of(block)) != 0, false); }

// The two hottest hooks end in a jump to the original, with no frame of their own.
static __attribute__((noinline)) void *malloc_and_review(size_t size, struct counter *due) { return review(due, malloc(size), size); }

static void *hook_malloc(size_t size) {
  struct counter *due = count(size);
  return due == NULL ? malloc(size) : malloc_and_review(size, due);
}

// A block is forgotten before it is freed, since another thread may get its address right after.
static __attribute__((noinline)) void free_if_sampled(void *block) {
  remove_sample(block);
  free(block);
}

static void hook_free(void *block) { may_be_sampled(block) ? free_if_sampled(block) : free(block); }

static void *hook_realloc(void *block, size_t size) {
  if (may_be_sampled(block)) remove_sample(block);
  return counted(realloc(block, size), size);
}

static void *hook_calloc(size_t items, size_t size) { return counted(calloc(items, size), items * size); }
static void *hook_memalign(size_t alignment, size_t size) { return counted(memalign(alignment, size), size); }
static void *hook_aligned_alloc(size_t alignment, size_t size) { return counted(aligned_alloc(alignment, size), size); }

static int hook_posix_memalign(void **block, size_t alignment, size_t size) {
  int error = posix_memalign(block, alignment, size);
  if (error == 0) counted(*block, size);
  return error;
}

// An addon gets the hooks before its first call. dlopen seeks any other path by who its caller is, which a jump keeps.
static void *hook_dlopen(const char *path, int flags) {
  bool is_absolute = path != NULL && path[0] == '/';
  if (!is_absolute || LOAD(sampling) == 0) __attribute__((musttail)) return dlopen(path, flags);
  void *library = dlopen(path, flags);
  if (library != NULL) rebind_all();
  return library;
}

const struct hook hooks[HOOK_COUNT] = {
    {"malloc", hook_malloc},
    {"free", hook_free},
    {"calloc", hook_calloc},
    {"realloc", hook_realloc},
    {"memalign", hook_memalign},
    {"aligned_alloc", hook_aligned_alloc},
    {"posix_memalign", hook_posix_memalign},
    {"dlopen", hook_dlopen},
};
