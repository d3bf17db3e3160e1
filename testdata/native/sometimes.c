// An N-API addon. normalize loses one block in twenty.
#include <stdlib.h>
#include <string.h>

int napi_create_function(void *, const char *, size_t, void *(*)(void *, void *), void *, void **);
int napi_set_named_property(void *, void *, const char *, void *);

static void *volatile last;

void *normalize(void *env, void *info) {
  static unsigned calls;
  last = memset(malloc(60000), 1, 60000);
  if (++calls % 20 != 0) free(last);
  return NULL;
}

void *napi_register_module_v1(void *env, void *exports) {
  void *function;
  napi_create_function(env, "hash", 4, normalize, NULL, &function);
  napi_set_named_property(env, exports, "hash", function);
  return exports;
}
