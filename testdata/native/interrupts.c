// An N-API addon whose one function has V8 interrupted a moment later, and is given a byte to set once that is over.
// The interrupt collects garbage, and then allocates.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int napi_create_function(void *, const char *, size_t, void *(*)(void *, void *), void *, void **);
int napi_get_cb_info(void *, void *, size_t *, void **, void **, void **);
int napi_get_buffer_info(void *, void *, char **, size_t *);
void *current_isolate(void) __asm__("_ZN2v87Isolate10GetCurrentEv");
void request_interrupt(void *, void (*)(void *, void *), void *) __asm__("_ZN2v87Isolate16RequestInterruptEPFvPS0_PvES2_");
void collect_garbage(void *) __asm__("_ZN2v87Isolate21LowMemoryNotificationEv");

static void *volatile block;
static char *done;

static void collect_and_allocate(void *isolate, void *unused) {
  collect_garbage(isolate);
  block = malloc(1 << 20);
  *done = 1;
}

static void *wait_and_interrupt(void *isolate) {
  usleep(10000);
  request_interrupt(isolate, collect_and_allocate, NULL);
  return NULL;
}

static void *interrupt_soon(void *env, void *info) {
  void *buffer;
  napi_get_cb_info(env, info, &(size_t){1}, &buffer, NULL, NULL);
  napi_get_buffer_info(env, buffer, &done, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, wait_and_interrupt, current_isolate());
  pthread_detach(thread);
  return NULL;
}

void *napi_register_module_v1(void *env, void *exports) {
  void *function;
  napi_create_function(env, "interruptSoon", strlen("interruptSoon"), interrupt_soon, NULL, &function);
  return function;
}
