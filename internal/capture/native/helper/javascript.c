// malloc can be called at any point inside V8, where no call back into V8 is safe. So this only reads
// V8's frames and objects, and lets the kernel do the reading: a wrong guess loses a name, and cannot crash.
#include "helper.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// What has been the same in every V8 without pointer compression. Offsets are in bytes, from an object's start.
enum {
  WORD = 8,
  MAP_TYPE = 12,
  // Below a frame pointer lie the function, and its context or else twice the frame's type.
  FRAME_FUNCTION = -16,
  ENTRY_FRAME = 1,
  CONSTRUCT_ENTRY_FRAME = 2,
  FUNCTION_TYPES = 16,

  SCOPE_LOCALS = 24,
  SCOPE_START = 32,
  MOST_INLINE_LOCALS = 75,
  DEBUG_INFO_SCRIPT = 24,
  SCRIPT_SOURCE = 8,
  SCRIPT_NAME = 16,
  SCRIPT_FIRST_LINE = 24,
  SCRIPT_FIRST_COLUMN = 32,

  FIRST_NON_STRING_TYPE = 0x80,
  STRING_LENGTH = 12,
  STRING_BODY = 16,
  STRING_SECOND_FIELD = 24,
  STRING_FORM = 7,
  STRING_IS_ONE_BYTE = 8,
  STRING_IS_UNCACHED = 16,
};
enum { SEQUENTIAL, CONCATENATED, EXTERNAL, SLICED, THIN = 5 };

// What differs between releases, and Node's binary tells.
static struct {
  int function_type, shared_type, scope_type, script_type;
  int function_shared, shared_length, scope_first_local;
  bool known;
} v8;
static pid_t own_pid;

enum { MOST_FRAMES_WALKED = 96, LONGEST_NAME = 200, LONGEST_URL = 800, CHUNK = 1024 };

static bool peek(uintptr_t address, void *into, size_t size) {
  struct iovec local = {into, size}, remote = {(void *)address, size};
  return process_vm_readv(own_pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

// A pointer to an object has its lowest bit set. A small integer has it clear, and its value in the high half.
static bool is_object(uint64_t value) { return (value & 3) == 1; }
static bool is_integer(uint64_t value) { return (uint32_t)value == 0; }
static int32_t integer_of(uint64_t value) { return is_integer(value) ? value >> 32 : 0; }

static uint64_t field(uint64_t object, int offset) {
  uint64_t value;
  return is_object(object) && peek(object - 1 + offset, &value, sizeof(value)) ? value : 0;
}

static int type_of(uint64_t object) {
  uint64_t map = field(object, 0);
  return is_object(map) ? (uint16_t)field(map, MAP_TYPE) : -1;
}

struct text {
  uintptr_t address;
  uint32_t length, width;
};

// Finds a string's characters. Anything else, and a string that is still in pieces, is empty.
static struct text text_of(uint64_t string) {
  enum { MOST_WRAPPERS = 4 };
  uint32_t length = field(string, STRING_LENGTH);
  uint32_t skipped = 0;
  for (int wrappers = 0; wrappers < MOST_WRAPPERS; wrappers++) {
    int type = type_of(string);
    if (type < 0 || type >= FIRST_NON_STRING_TYPE || (uint32_t)field(string, STRING_LENGTH) < length) break;
    uint32_t width = type & STRING_IS_ONE_BYTE ? 1 : 2;
    switch (type & STRING_FORM) {
    case SEQUENTIAL:
      return (struct text){string - 1 + STRING_BODY + skipped * width, length, width};
    case EXTERNAL:
      if (type & STRING_IS_UNCACHED) return (struct text){0};
      return (struct text){field(string, STRING_SECOND_FIELD) + skipped * width, length, width};
    case SLICED:
      skipped += integer_of(field(string, STRING_SECOND_FIELD));
    }
    string = field(string, STRING_BODY);
  }
  return (struct text){0};
}

static uint32_t read_text(struct text text, uint32_t from, uint16_t *into, uint32_t room) {
  uint32_t count = from >= text.length ? 0 : text.length - from < room ? text.length - from : room;
  if (count == 0 || !peek(text.address + from * text.width, into, count * text.width)) return 0;
  for (uint32_t i = count; text.width == 1 && i-- > 0;) into[i] = ((uint8_t *)into)[i];
  return count;
}

// A memo holds one word under a hash. Threads share these without a lock, and the check shows a torn one.
struct memo {
  uint64_t check, value;
};
enum { MEMO_BITS = 12 };
static struct memo memos[1 << MEMO_BITS];

static bool recall(uint64_t hash, uint64_t *value) {
  struct memo *memo = &memos[hash >> (64 - MEMO_BITS)];
  *value = LOAD(memo->value);
  return (LOAD(memo->check) ^ *value) == hash;
}

static void remember(uint64_t hash, uint64_t value) {
  struct memo *memo = &memos[hash >> (64 - MEMO_BITS)];
  STORE(memo->value, value);
  STORE(memo->check, hash ^ value);
}

static uint64_t hash_of(uint32_t run, uint64_t a, uint64_t b, uint64_t c) { return mix(mix(mix(mix(run) ^ a) ^ b) ^ c); }

// Counts lines up to a position. It remembers its place at each milestone, so that a bundle is read only once.
static bool locate(uint32_t run, struct text source, uint32_t position, struct js_function *function) {
  enum { MILESTONE = 128 * CHUNK };
  uint32_t at = position / MILESTONE * MILESTONE;
  uint64_t place;
  while (at > 0 && !recall(hash_of(run, source.address, source.length, at), &place)) at -= MILESTONE;
  uint32_t line = at == 0 ? 0 : place >> 32;
  uint32_t line_start = at == 0 ? 0 : (uint32_t)place;
  while (at < position) {
    if (at > 0 && at % MILESTONE == 0) remember(hash_of(run, source.address, source.length, at), (uint64_t)line << 32 | line_start);
    uint16_t chunk[CHUNK];
    uint32_t count = read_text(source, at, chunk, position - at < CHUNK ? position - at : CHUNK);
    if (count == 0) return false;
    for (uint32_t i = 0; i < count; i++) {
      if (chunk[i] != '\n' && chunk[i] != u'\u2028' && chunk[i] != u'\u2029') continue;
      line++;
      line_start = at + i + 1;
    }
    at += count;
  }
  function->line = line;
  function->column = position - line_start;
  return true;
}

// A compiled function's name is in its scope, behind a name and a word of flags for each captured variable.
static struct text name_in_scope(uint64_t scope, uint32_t *position) {
  int locals = integer_of(field(scope, SCOPE_LOCALS));
  int first_local = WORD * (1 + v8.scope_first_local);
  int name_at = first_local + WORD * (locals + (locals < MOST_INLINE_LOCALS ? locals : 1));
  int inferred_name_at = name_at + 2 * WORD;
  // Before V8 12.5 the start and the end came after the names.
  int start_at = first_local == SCOPE_START ? inferred_name_at + WORD : SCOPE_START;
  int32_t start = integer_of(field(scope, start_at));
  *position = start > 0 && start < integer_of(field(scope, start_at + WORD)) ? start : 0;
  if (*position == 0) return (struct text){0};
  struct text name = text_of(field(scope, name_at));
  return name.length > 0 ? name : text_of(field(scope, inferred_name_at));
}

static uint32_t intern_function(uint32_t run, uint64_t name_or_scope, uint64_t script) {
  struct {
    struct js_function function;
    uint16_t characters[LONGEST_NAME + LONGEST_URL];
  } record = {0};
  struct js_function *function = &record.function;
  uint32_t position = 0;
  struct text name = type_of(name_or_scope) == v8.scope_type ? name_in_scope(name_or_scope, &position) : text_of(name_or_scope);
  function->name_length = read_text(name, 0, record.characters, LONGEST_NAME);
  function->line = function->column = UINT32_MAX;

  // Up to V8 11, a function that a debugger has seen has its script one step further.
  if (type_of(script) != v8.script_type) script = field(script, DEBUG_INFO_SCRIPT);
  if (type_of(script) == v8.script_type) {
    function->url_length = read_text(text_of(field(script, SCRIPT_NAME)), 0, record.characters + function->name_length, LONGEST_URL);
    if (locate(run, text_of(field(script, SCRIPT_SOURCE)), position, function)) {
      if (function->line == 0) function->column += integer_of(field(script, SCRIPT_FIRST_COLUMN));
      function->line += integer_of(field(script, SCRIPT_FIRST_LINE));
    }
  }
  size_t size = sizeof(*function) + sizeof(uint16_t) * (function->name_length + function->url_length);
  return intern(run, RECORD_FUNCTION, &record, (size + WORD - 1) / WORD * WORD);
}

// Returns the id of a function's record, or 0 if the value is no function.
static uint32_t function_id(uint32_t run, uint64_t function) {
  uint64_t shared = field(function, v8.function_shared);
  // What all closures of a function share has these three fields just before its length.
  struct {
    uint64_t name_or_scope, feedback, script;
  } fields;
  if (!is_object(shared) || !peek(shared - 1 + v8.shared_length - sizeof(fields), &fields, sizeof(fields))) return 0;
  uint64_t hash = hash_of(run, shared, fields.name_or_scope, fields.script);
  uint64_t id;
  if (recall(hash, &id)) return id;
  if ((unsigned)(type_of(function) - v8.function_type) >= FUNCTION_TYPES || type_of(shared) != v8.shared_type) return 0;
  id = intern_function(run, fields.name_or_scope, fields.script);
  remember(hash, id);
  return id;
}

size_t js_frames(uint32_t run, uintptr_t frame, uint64_t *frames, size_t room) {
  size_t count = 0;
  for (int walked = 0; v8.known && frame != 0 && walked < MOST_FRAMES_WALKED && count < room; walked++) {
    struct {
      uint64_t function, context_or_type, caller;
    } slots;
    if (!peek(frame + FRAME_FUNCTION, &slots, sizeof(slots))) break;
    // Beyond the frame through which C++ called JavaScript, frame pointers cannot be trusted.
    if (slots.context_or_type == 2 * ENTRY_FRAME || slots.context_or_type == 2 * CONSTRUCT_ENTRY_FRAME) break;
    uint32_t id = is_object(slots.context_or_type) ? function_id(run, slots.function) : 0;
    if (id != 0) frames[count++] = JS_FRAME | id;
    frame = slots.caller > frame ? slots.caller : 0;
  }
  return count;
}

static int constant(const char *name) {
  const int *value = dlsym(RTLD_DEFAULT, name);
  if (value == NULL) v8.known = false;
  return value == NULL ? 0 : *value;
}

bool learn_v8_layout(void) {
  own_pid = getpid();
  pid_t copy;
  v8.known = peek((uintptr_t)&own_pid, &copy, sizeof(copy));
  if (constant("v8dbg_TaggedSize") != WORD) v8.known = false;
  v8.function_type = constant("v8dbg_type_JSFunction__JS_FUNCTION_TYPE");
  v8.shared_type = constant("v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
  v8.scope_type = constant("v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE");
  v8.script_type = constant("v8dbg_type_Script__SCRIPT_TYPE");
  v8.function_shared = constant("v8dbg_class_JSFunction__shared__SharedFunctionInfo");
  v8.shared_length = constant("v8dbg_class_SharedFunctionInfo__length__uint16_t");
  v8.scope_first_local = constant("v8dbg_scopeinfo_idx_first_vars");
  return v8.known;
}
