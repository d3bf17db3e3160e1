// A thread allocates 1 MiB at each call, in memory that all threads share.
#include <emscripten.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

static void* volatile sink;

static void* decode(void* unused) {
  for (int i = 0; i < 16; i++) sink = malloc(64 * 1024);
  return unused;
}

EMSCRIPTEN_KEEPALIVE size_t work(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, decode, NULL);
  pthread_join(thread, NULL);
  return mallinfo().uordblks;
}
