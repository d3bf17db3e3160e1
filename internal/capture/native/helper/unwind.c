// The stack of the thread that is being sampled.
#include "helper.h"

#include <dlfcn.h>
#include <unwind.h>

enum { NATIVE_FRAMES = 48, JS_FRAMES = 32, DEEPEST_UNWIND = 256 };

#if defined(__x86_64__)
enum { FRAME_POINTER_REGISTER = 6 };
#else
enum { FRAME_POINTER_REGISTER = 29 };
#endif

struct trace {
  uint64_t frames[NATIVE_FRAMES + JS_FRAMES];
  size_t count, depth;
  // These belong to the frame last seen, which is not yet in frames.
  uintptr_t address, function, frame_pointer;
};

extern const char __ehdr_start[] __attribute__((visibility("hidden"))), _etext[] __attribute__((visibility("hidden")));

// An interrupt can move the code of the regular expression that it has stopped, and V8 mends the return address only
// afterwards. The unwinder reads what lies at such an address, so it must not pass V8's StackGuard::HandleInterrupts.
static uintptr_t handle_interrupts;

static __attribute__((constructor)) void find_handle_interrupts(void) {
  void *found = dlsym(RTLD_DEFAULT, "_ZN2v88internal10StackGuard16HandleInterruptsENS1_14InterruptLevelE");
  if (found == NULL) found = dlsym(RTLD_DEFAULT, "_ZN2v88internal10StackGuard16HandleInterruptsEv");
  // Some builds hide V8's internals. Node's own handler then covers the collections that the inspector forces.
  if (found == NULL) found = dlsym(RTLD_DEFAULT, "_ZN4node11Environment21RunAndClearInterruptsEv");
  handle_interrupts = (uintptr_t)found;
  dlerror();
}

static void add_native_frame(struct trace *trace, uintptr_t address) {
  bool is_own = address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_etext;
  if (address != 0 && !is_own && trace->count < NATIVE_FRAMES) trace->frames[trace->count++] = address;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
  struct trace *trace = argument;
  add_native_frame(trace, trace->function);
  trace->address = _Unwind_GetIP(context);
  trace->function = _Unwind_GetRegionStart(context);
  trace->frame_pointer = trace->address == 0 ? 0 : _Unwind_GetGR(context, FRAME_POINTER_REGISTER);
  if (handle_interrupts != 0 && trace->function == handle_interrupts) return _URC_NORMAL_STOP;
  return ++trace->depth < DEEPEST_UNWIND ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

// The unwinder stops at the first frame without unwind tables, which V8's code lacks. From there, frame pointers lead on.
uint32_t intern_own_stack(uint32_t run) {
  struct trace trace = {0};
  bool reached_end = _Unwind_Backtrace(visit_frame, &trace) == _URC_END_OF_STACK;
  add_native_frame(&trace, trace.address);
  if (reached_end) trace.count += js_frames(run, trace.frame_pointer, trace.frames + trace.count, JS_FRAMES);
  return intern(run, RECORD_STACK, trace.frames, trace.count * sizeof(uint64_t));
}
