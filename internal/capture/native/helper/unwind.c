// The stack of the thread that is being sampled.
#include "helper.h"

#include <unwind.h>

enum { NATIVE_FRAMES = 48, JS_FRAMES = 32, DEEPEST_UNWIND = 256 };

#if defined(__x86_64__)
enum { FRAME_POINTER_REGISTER = 6, CALLS_OUT_DIRECTLY = true };
#else
// Here a regular expression calls C++ through a builtin, which never moves.
enum { FRAME_POINTER_REGISTER = 29, CALLS_OUT_DIRECTLY = false };
#endif

struct trace {
  uint64_t frames[NATIVE_FRAMES + JS_FRAMES];
  size_t count, depth;
  // These belong to the frame last seen, which is not yet in frames.
  uintptr_t address, function, frame_pointer;
  bool at_generated_code;
};

extern const char __ehdr_start[] __attribute__((visibility("hidden"))), _etext[] __attribute__((visibility("hidden")));

static void add_native_frame(struct trace *trace, uintptr_t address) {
  bool is_own = address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_etext;
  if (address != 0 && !is_own && trace->count < NATIVE_FRAMES) trace->frames[trace->count++] = address;
}

// The unwinder reads the code at a return address that has no unwind table. If that is a regular expression's, a collection
// may have moved it and freed its page. So the last step out of V8 goes by the frame pointer, which V8's functions keep.
static bool step_into_generated_code(struct trace *trace, uintptr_t stack_pointer) {
  enum { LARGEST_FRAME = 4096 };
  bool has_frame_pointer = is_nodes_code(trace->address) && trace->frame_pointer - stack_pointer < LARGEST_FRAME;
  if (!CALLS_OUT_DIRECTLY || !has_frame_pointer) return false;
  const struct { uintptr_t frame_pointer, address; } *caller = (void *)trace->frame_pointer;
  if (is_nodes_code(caller->address) || _Unwind_FindEnclosingFunction((void *)caller->address) != NULL) return false;
  add_native_frame(trace, trace->function);
  trace->address = caller->address;
  trace->frame_pointer = caller->frame_pointer;
  return true;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
  struct trace *trace = argument;
  add_native_frame(trace, trace->function);
  trace->address = _Unwind_GetIP(context);
  trace->function = _Unwind_GetRegionStart(context);
  trace->frame_pointer = trace->address == 0 ? 0 : _Unwind_GetGR(context, FRAME_POINTER_REGISTER);
  trace->at_generated_code = step_into_generated_code(trace, _Unwind_GetCFA(context));
  return !trace->at_generated_code && ++trace->depth < DEEPEST_UNWIND ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

// The unwinder stops at the first frame without unwind tables, which V8's code lacks. From there, frame pointers lead on.
uint32_t intern_own_stack(uint32_t run) {
  struct trace trace = {0};
  bool reached_end = _Unwind_Backtrace(visit_frame, &trace) == _URC_END_OF_STACK || trace.at_generated_code;
  add_native_frame(&trace, trace.address);
  if (reached_end) trace.count += js_frames(run, trace.frame_pointer, trace.frames + trace.count, JS_FRAMES);
  return intern(run, RECORD_STACK, trace.frames, trace.count * sizeof(uint64_t));
}
