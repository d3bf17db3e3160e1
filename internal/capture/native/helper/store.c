// Everything has a fixed size and lies in one mapping, whose pages are touched as they fill and given back after a run.
#include "helper.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_RECORDS = 1 << 16, RECORD_WORDS = 2 << 20, RECORD_BUCKET_BITS = 14, MOST_LIVE = 1 << 18 };

// A record is a word with its kind in the high half and its length in the low one, and then that many words.
struct entry {
  uint32_t start, next;
  bool changed;
  struct totals totals;
};

// A live sample is on the list of its block's bucket, and any other on the list of spare ones. Index 0 ends a list.
struct sample {
  void *block;
  uint32_t next, stack;
  double weight, variance;
};

static struct store {
  uint32_t record_count, word_count, words_taken, samples_used, spare_samples;
  uint32_t record_buckets[1 << RECORD_BUCKET_BITS];
  struct entry entries[MOST_RECORDS];
  uint64_t words[RECORD_WORDS];
  struct sample samples[MOST_LIVE];
  struct totals taken[MOST_RECORDS];
} *store;

uint32_t buckets[1 << BUCKET_BITS];
static uint32_t live_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Fails if the run is over. A forked child has no run, and so never waits for a thread that it lacks.
static bool enter(uint32_t run) {
  if (run == 0 || LOAD(sampling) != run) return false;
  pthread_mutex_lock(&lock);
  if (LOAD(sampling) == run) return true;
  pthread_mutex_unlock(&lock);
  return false;
}

bool reset_store(void) {
  if (store == NULL) {
    // As the mapping of a file, the tables are not taken for memory that the program has mapped.
    int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    int source = zeros < 0 ? MAP_ANONYMOUS : MAP_FILE;
    void *mapped = mmap(NULL, sizeof(*store), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE | source, zeros, 0);
    if (zeros >= 0) close(zeros);
    if (mapped == MAP_FAILED) return false;
    // Huge pages would make each of the tables resident at its first entry.
    madvise(mapped, sizeof(*store), MADV_NOHUGEPAGE);
    store = mapped;
  }
  pthread_mutex_lock(&lock);
  bool emptied = madvise(store, sizeof(*store), MADV_DONTNEED) == 0;
  memset(buckets, 0, sizeof(buckets));
  STORE(live_count, 0);
  pthread_mutex_unlock(&lock);
  return emptied;
}

static uint32_t find_or_append(uint64_t header, const void *bytes, size_t size) {
  uint64_t hash = header;
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word;
    memcpy(&word, (const char *)bytes + at, sizeof(word));
    hash = mix(hash ^ hash >> 32 ^ word);
  }
  uint32_t *first = &store->record_buckets[hash >> (64 - RECORD_BUCKET_BITS)];
  for (uint32_t id = *first; id != 0; id = store->entries[id].next) {
    const uint64_t *record = &store->words[store->entries[id].start];
    if (record[0] == header && memcmp(record + 1, bytes, size) == 0) return id;
  }
  size_t words = 1 + size / sizeof(uint64_t);
  if (store->record_count + 1 == MOST_RECORDS || store->word_count + words > RECORD_WORDS) return 0;
  uint32_t id = ++store->record_count;
  store->entries[id] = (struct entry){.start = store->word_count, .next = *first, .totals.id = id};
  *first = id;
  store->words[store->word_count] = header;
  memcpy(&store->words[store->word_count + 1], bytes, size);
  store->word_count += words;
  return id;
}

uint32_t intern(uint32_t run, enum record_kind kind, const void *bytes, size_t size) {
  if (!enter(run)) return 0;
  uint32_t id = find_or_append((uint64_t)kind << 32 | size / sizeof(uint64_t), bytes, size);
  pthread_mutex_unlock(&lock);
  return id;
}

static void count_as_live(const struct sample *sample, int sign) {
  struct entry *entry = &store->entries[sample->stack];
  entry->totals.live_samples += sign;
  entry->totals.live_bytes += sign * sample->weight;
  entry->totals.live_variance += sign * sample->variance;
  entry->changed = true;
  STORE(live_count, live_count + sign);
}

static void unlink_sample(void *block) {
  for (uint32_t *link = bucket_of(block); *link != 0; link = &store->samples[*link].next) {
    uint32_t index = *link;
    struct sample *sample = &store->samples[index];
    if (sample->block != block) continue;
    count_as_live(sample, -1);
    STORE(*link, sample->next);
    sample->next = store->spare_samples;
    store->spare_samples = index;
    return;
  }
}

static uint32_t unused_sample(void) {
  uint32_t index = store->spare_samples;
  if (index == 0) return store->samples_used + 1 < MOST_LIVE ? ++store->samples_used : 0;
  store->spare_samples = store->samples[index].next;
  return index;
}

void add_sample(uint32_t run, uint32_t stack, void *block, double weight, double variance) {
  if (!enter(run)) return;
  // An earlier block at this address was freed in a way that no hook saw.
  unlink_sample(block);
  uint32_t index = unused_sample();
  if (index != 0) {
    uint32_t *first = bucket_of(block);
    store->samples[index] = (struct sample){block, *first, stack, weight, variance};
    STORE(*first, index);
    count_as_live(&store->samples[index], 1);
    store->entries[stack].totals.samples++;
    store->entries[stack].totals.bytes += weight;
    store->entries[stack].totals.variance += variance;
  }
  pthread_mutex_unlock(&lock);
}

void remove_sample(void *block) {
  if (!enter(LOAD(sampling))) return;
  unlink_sample(block);
  pthread_mutex_unlock(&lock);
}

uint32_t live_sample_count(void) { return LOAD(live_count); }

struct changes take_changes(void) {
  pthread_mutex_lock(&lock);
  size_t new_words = store->word_count - store->words_taken;
  struct changes changes = {&store->words[store->words_taken], new_words * sizeof(uint64_t), store->taken, 0};
  store->words_taken = store->word_count;
  for (uint32_t id = 0; id <= store->record_count; id++) {
    if (store->entries[id].changed) store->taken[changes.total_count++] = store->entries[id].totals;
    store->entries[id].changed = false;
  }
  pthread_mutex_unlock(&lock);
  return changes;
}
