// An N-API addon whose one function does nothing but malloc and free, in sizes from 16 bytes to 4 KiB.
#include <stdlib.h>
#include <string.h>

int napi_create_function(void *, const char *, size_t, void *(*)(void *, void *), void *, void **);

static void *volatile blocks[256];

static void *churn(void *env, void *info) {
  unsigned random = 1;
  for (int i = 0; i < 1000000; i++) {
    random = random * 1664525 + 1013904223;
    free(blocks[i % 256]);
    blocks[i % 256] = malloc(16 + (random >> 20 >> (random >> 8) % 8));
  }
  return NULL;
}

void *napi_register_module_v1(void *env, void *exports) {
  void *function;
  napi_create_function(env, "churn", strlen("churn"), churn, NULL, &function);
  return function;
}
