// An N-API addon that takes memory in each way that native code can.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <thread>

extern "C" {
int napi_create_function(void *, const char *, size_t, void *(*)(void *, void *), void *, void **);
int napi_set_named_property(void *, void *, const char *, void *);
int napi_create_double(void *, double, void **);
}

static constexpr size_t KiB = 1 << 10, MiB = 1 << 20;
static void *volatile last;

static void keep(void *block, size_t size) { last = memset(block, 1, size); }

// 40 MiB: in small blocks, in blocks that malloc maps one by one, and in another thread's arena.
static void *takeFromMalloc(void *, void *) {
  for (int i = 0; i < 10 * 1024; i++) keep(malloc(1000), 1000);
  keep(malloc(20 * MiB), 20 * MiB);
  std::thread([] {
    for (int i = 0; i < 640; i++) keep(malloc(16 * KiB), 16 * KiB);
  }).join();
  return nullptr;
}

static void *mapMiB(void *, void *) {
  keep(mmap(nullptr, MiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MiB);
  return nullptr;
}

// A thread that has used 4 MiB of its stack, and never ends.
static void *deepenStack(void *, void *) {
  static std::promise<void> deep;
  std::thread([] {
    keep(alloca(4 * MiB), 4 * MiB);
    deep.set_value();
    for (;;) pause();
  }).detach();
  deep.get_future().wait();
  return nullptr;
}

// Maps the page at which the main heap would grow, as V8 now and then does.
static void *blockHeap(void *, void *) {
  last = mmap(sbrk(0), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  return nullptr;
}

// A block of 40 MiB with what looks like a thread's guard below it, as where the kernel has joined it with a stack.
static void *takeAboveGuard(void *, void *) {
  const size_t page = getpagesize();
  for (;;) {
    char *block = static_cast<char *>(malloc(40 * MiB));
    void *below = block - reinterpret_cast<size_t>(block) % page - page;
    if (mmap(below, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED) continue;
    keep(block, 40 * MiB);
    return nullptr;
  }
}

static void *inUse(void *env, void *) {
  struct mallinfo2 info = mallinfo2();
  void *value;
  napi_create_double(env, double(info.uordblks + info.hblkhd), &value);
  return value;
}

// Whether this addon's own way to memalign leads into heapspy's helper.
static void *isHooked(void *env, void *) {
  void *(*volatile ours)(size_t, size_t) = memalign;
  Dl_info library;
  void *value;
  napi_create_double(env, dladdr((void *)ours, &library) && strstr(library.dli_fname, "heapspy-helper") != nullptr, &value);
  return value;
}

// Each of these keeps 1 MiB.
namespace kinds {
[[gnu::noinline]] void byNew() { keep(new char[MiB], MiB); }
[[gnu::noinline]] void byCalloc() { keep(calloc(KiB, KiB), MiB); }
[[gnu::noinline]] void byRealloc() { keep(realloc(malloc(MiB / 2), MiB), MiB); }
[[gnu::noinline]] void byAlignedAlloc() { keep(aligned_alloc(64, MiB), MiB); }
[[gnu::noinline]] void byMemalign() { keep(memalign(64, MiB), MiB); }
[[gnu::noinline]] void byPosixMemalign() {
  void *block;
  if (posix_memalign(&block, 64, MiB) == 0) keep(block, MiB);
}
[[gnu::noinline]] void onAThread() { keep(malloc(MiB), MiB); }

// These keep nothing.
static void (*volatile release)(void *) = free;
[[gnu::noinline]] void freedThroughAPointer() {
  keep(malloc(MiB), MiB);
  release(last);
}
[[gnu::noinline]] void freedByAnotherThread() {
  keep(malloc(MiB), MiB);
  std::thread(free, last).join();
}
}  // namespace kinds

static void *callEachAllocator(void *, void *) {
  using namespace kinds;
  for (auto call : {byNew, byCalloc, byRealloc, byAlignedAlloc, byMemalign, byPosixMemalign}) call();
  std::thread(onAThread).join();
  freedThroughAPointer();
  freedByAnotherThread();
  return nullptr;
}

// The child allocates and frees as its parent's other threads did at the moment of the fork.
static void *forkAndAllocate(void *, void *) {
  pid_t child = fork();
  if (child == 0) {
    for (int i = 0; i < 20; i++) free(last = malloc(MiB));
    _exit(0);
  }
  int status;
  while (waitpid(child, &status, 0) < 0) continue;
  if (status != 0) abort();
  return nullptr;
}

extern "C" void *napi_register_module_v1(void *env, void *exports) {
  auto publish = [&](const char *name, void *(*function)(void *, void *)) {
    void *value;
    napi_create_function(env, name, strlen(name), function, nullptr, &value);
    napi_set_named_property(env, exports, name, value);
  };
  publish("takeFromMalloc", takeFromMalloc);
  publish("mapMiB", mapMiB);
  publish("deepenStack", deepenStack);
  publish("blockHeap", blockHeap);
  publish("takeAboveGuard", takeAboveGuard);
  publish("inUse", inUse);
  publish("isHooked", isHooked);
  publish("callEachAllocator", callEachAllocator);
  publish("forkAndAllocate", forkAndAllocate);
  return exports;
}
