// What agent.js calls, always on the main thread. N-API's few functions are declared here, so that no header of Node's is needed.
#include "helper.h"

#include <string.h>

typedef void *napi_env, *napi_value, *napi_callback_info;
typedef napi_value napi_callback(napi_env, napi_callback_info);
int napi_create_function(napi_env, const char *, size_t, napi_callback *, void *, napi_value *);
int napi_create_object(napi_env, napi_value *);
int napi_create_buffer_copy(napi_env, size_t, const void *, void **, napi_value *);
int napi_get_boolean(napi_env, bool, napi_value *);
int napi_get_cb_info(napi_env, napi_callback_info, size_t *, napi_value *, napi_value *, void **);
int napi_get_value_double(napi_env, napi_value, double *);
int napi_set_named_property(napi_env, napi_value, const char *, napi_value);
int napi_throw_error(napi_env, const char *, const char *);

// This is what pthread_atfork calls. That wrapper is in a static library of glibc's.
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);

static uint32_t last_run;
static uint64_t bound_generation;
static bool reads_javascript;

static void set_flag(napi_env env, napi_value object, const char *name, bool flag) {
  napi_value value;
  if (napi_get_boolean(env, flag, &value) == 0) napi_set_named_property(env, object, name, value);
}

static void set_bytes(napi_env env, napi_value object, const char *name, const void *bytes, size_t size) {
  napi_value value;
  if (napi_create_buffer_copy(env, size, bytes, NULL, &value) == 0) napi_set_named_property(env, object, name, value);
}

static void switch_off(void) { STORE(sampling, 0); }

// start(interval, allowance, earnsWhileIdle) begins a run, and ends any other.
static napi_value start(napi_env env, napi_callback_info call) {
  size_t count = 3;
  napi_value arguments[3];
  double interval = 1;
  double allowance = 1;
  double earns_while_idle = 0;
  if (napi_get_cb_info(env, call, &count, arguments, NULL, NULL) != 0) return NULL;
  napi_get_value_double(env, arguments[0], &interval);
  napi_get_value_double(env, arguments[1], &allowance);
  napi_get_value_double(env, arguments[2], &earns_while_idle);
  switch_off();
  if (!reset_store()) {
    napi_throw_error(env, NULL, "there is no memory for the samples");
    return NULL;
  }
  start_sampling(++last_run, interval, allowance, earns_while_idle != 0);
  rebind_all();
  bound_generation = 0;
  return NULL;
}

// read() gives what has changed, and hooks the libraries that others than Node have loaded since the last call.
static napi_value read_changes(napi_env env, napi_callback_info call) {
  napi_value result;
  if (last_run == 0 || napi_create_object(env, &result) != 0) return NULL;
  renew_lease();
  uint64_t generation = loader_generation();
  set_flag(env, result, "librariesChanged", generation != bound_generation);
  if (generation != bound_generation) rebind_all();
  bound_generation = generation;

  struct changes changes = take_changes();
  set_bytes(env, result, "records", changes.records, changes.record_bytes);
  set_bytes(env, result, "totals", changes.totals, changes.total_count * sizeof(*changes.totals));
  set_flag(env, result, "sampling", LOAD(sampling) != 0);
  set_flag(env, result, "readsJavaScript", reads_javascript);
  return result;
}

static napi_value stop(napi_env env, napi_callback_info call) {
  switch_off();
  rebind_all();
  reset_store();
  return NULL;
}

static void publish(napi_env env, napi_value exports, const char *name, napi_callback *callback) {
  napi_value function;
  if (napi_create_function(env, name, strlen(name), callback, NULL, &function) == 0) {
    napi_set_named_property(env, exports, name, function);
  }
}

__attribute__((visibility("default"))) napi_value napi_register_module_v1(napi_env env, napi_value exports) {
  __register_atfork(NULL, NULL, switch_off, NULL);
  reads_javascript = learn_v8_layout();
  publish(env, exports, "start", start);
  publish(env, exports, "read", read_changes);
  publish(env, exports, "stop", stop);
  return exports;
}
