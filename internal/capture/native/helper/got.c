// An object calls malloc through a slot that the loader filled in. Replacing that word redirects the
// call at once for all threads, and changes no code.
#include "helper.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, DATA_POINTER = R_X86_64_64 };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, DATA_POINTER = R_AARCH64_ABS64 };
#endif

enum { DLOPEN_HOOK = HOOK_COUNT - 1 };

// What the helper's own calls lead to. dlsym is no use for that: it may give a stub in the executable, which leads to the hook.
static uintptr_t originals[HOOK_COUNT];
// What dlsym does give. A slot that holds such a stub needs no hook of its own.
static uintptr_t stubs[HOOK_COUNT];
static uintptr_t in_node, in_unwinder;
static uintptr_t node_code_start, node_code_size;
static pthread_mutex_t rebinding = PTHREAD_MUTEX_INITIALIZER;

struct object {
  const struct dl_phdr_info *info;
  // has_own_allocator is set if one of its slots leads to some other malloc, whose blocks must not meet ours.
  bool has_own_allocator;
};

struct slot {
  uintptr_t *at;
  uint32_t type;
  int hook;
  uintptr_t own_definition;
};

static const Elf64_Phdr *segment_at(const struct dl_phdr_info *info, uint32_t type, uintptr_t address) {
  for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
    if (segment->p_type == type && address - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz) return segment;
  }
  return NULL;
}

static bool contains(const struct dl_phdr_info *info, uintptr_t address) { return segment_at(info, PT_LOAD, address) != NULL; }

static uintptr_t dynamic_value(const struct dl_phdr_info *info, int64_t tag) {
  for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
    if (segment->p_type != PT_DYNAMIC) continue;
    for (const Elf64_Dyn *entry = (void *)(info->dlpi_addr + segment->p_vaddr); entry->d_tag != DT_NULL; entry++) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

// The loader makes these addresses absolute, unless the dynamic section is read-only.
static const void *dynamic_table(const struct dl_phdr_info *info, int64_t tag) {
  uintptr_t address = dynamic_value(info, tag);
  return (void *)(address == 0 || contains(info, address) ? address : info->dlpi_addr + address);
}

typedef void slot_visitor(struct object *, struct slot);

static void visit_relocations(struct object *object, const Elf64_Rela *table, size_t from, size_t bytes, slot_visitor *visit) {
  const Elf64_Sym *symbols = dynamic_table(object->info, DT_SYMTAB);
  const char *names = dynamic_table(object->info, DT_STRTAB);
  for (size_t i = from; table != NULL && i < bytes / sizeof(*table); i++) {
    uint32_t type = ELF64_R_TYPE(table[i].r_info);
    if (type != CALL_SLOT && type != ADDRESS_SLOT && type != DATA_POINTER) continue;
    const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
    const char *name = names + symbol->st_name;
    uintptr_t address = object->info->dlpi_addr + table[i].r_offset;
    for (int hook = 0; hook < HOOK_COUNT; hook++) {
      if (name[0] != hooks[hook].name[0] || strcmp(name, hooks[hook].name) != 0) continue;
      uintptr_t definition = symbol->st_shndx == SHN_UNDEF ? 0 : object->info->dlpi_addr + symbol->st_value;
      if (address % sizeof(uintptr_t) == 0) visit(object, (struct slot){(uintptr_t *)address, type, hook, definition});
    }
  }
}

static void visit_slots(struct object *object, slot_visitor *visit) {
  const struct dl_phdr_info *info = object->info;
  visit_relocations(object, dynamic_table(info, DT_JMPREL), 0, dynamic_value(info, DT_PLTRELSZ), visit);
  // The first DT_RELACOUNT, which are most, have no symbol.
  visit_relocations(object, dynamic_table(info, DT_RELA), dynamic_value(info, DT_RELACOUNT), dynamic_value(info, DT_RELASZ), visit);
}

static void learn_original(struct object *helper, struct slot slot) {
  if (slot.type == CALL_SLOT) originals[slot.hook] = *slot.at;
}

// Until its first call, a lazily bound slot points back into its object, but not at the object's own function of that name.
static bool is_unbound(struct object *object, struct slot slot, uintptr_t value) {
  return slot.type == CALL_SLOT && contains(object->info, value) && value != slot.own_definition;
}

static void check_slot(struct object *object, struct slot slot) {
  uintptr_t value = LOAD(*slot.at);
  bool is_known = value == originals[slot.hook] || value == stubs[slot.hook] || value == (uintptr_t)hooks[slot.hook].function;
  bool is_allocator_slot = slot.type != DATA_POINTER && slot.hook != DLOPEN_HOOK;
  if (is_allocator_slot && !is_known && !is_unbound(object, slot, value)) object->has_own_allocator = true;
}

static void replace(struct object *object, uintptr_t *at, uintptr_t expected, uintptr_t value) {
  uintptr_t page_size = getauxval(AT_PAGESZ);
  uintptr_t page = (uintptr_t)at & -page_size;
  const Elf64_Phdr *segment = segment_at(object->info, PT_LOAD, (uintptr_t)at);
  if (segment == NULL || (segment->p_flags & PF_W) == 0) return;
  // The loader seals each page whose last byte is in the segment that is read-only after relocation.
  bool is_sealed = segment_at(object->info, PT_GNU_RELRO, page + page_size - 1) != NULL;
  if (is_sealed && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  if (is_sealed) mprotect((void *)page, page_size, PROT_READ);
}

static void hook_slot(struct object *object, struct slot slot) {
  // dlopen behaves by who calls it, so only Node's own calls, which load addons, are redirected.
  if (slot.hook == DLOPEN_HOOK && !contains(object->info, in_node)) return;
  uintptr_t value = LOAD(*slot.at);
  if (value == originals[slot.hook] || is_unbound(object, slot, value)) {
    replace(object, slot.at, value, (uintptr_t)hooks[slot.hook].function);
  }
}

static void restore_slot(struct object *object, struct slot slot) {
  uintptr_t hook = (uintptr_t)hooks[slot.hook].function;
  if (LOAD(*slot.at) == hook) replace(object, slot.at, hook, originals[slot.hook]);
}

// The loader and the unwinder allocate while they hold locks that a sample needs.
static bool is_off_limits(const struct dl_phdr_info *info) {
  return contains(info, (uintptr_t)hooks) || contains(info, getauxval(AT_BASE)) || contains(info, in_unwinder);
}

static int rebind_if_same(struct dl_phdr_info *info, size_t size, void *wanted) {
  const struct link_map *map = wanted;
  if (info->dlpi_addr != map->l_addr || info->dlpi_name != map->l_name) return 0;
  struct object object = {info};
  pthread_mutex_lock(&rebinding);
  if (LOAD(sampling) == 0) {
    visit_slots(&object, restore_slot);
  } else if (!is_off_limits(info)) {
    visit_slots(&object, check_slot);
    if (!object.has_own_allocator) visit_slots(&object, hook_slot);
  }
  pthread_mutex_unlock(&rebinding);
  return 1;
}

struct listing {
  size_t to_skip;
  char name[PATH_MAX];
};

static int copy_name(struct dl_phdr_info *info, size_t size, void *argument) {
  struct listing *listing = argument;
  if (listing->to_skip-- > 0) return 0;
  strncpy(listing->name, info->dlpi_name, sizeof(listing->name) - 1);
  return 1;
}

void rebind_all(void) {
  for (size_t index = 0;; index++) {
    struct listing listing = {index};
    if (dl_iterate_phdr(copy_name, &listing) == 0) break;
    // An object is listed before the loader has finished it. Opening it waits for that, and keeps it from being unloaded.
    void *handle = dlopen(listing.name[0] == '\0' ? NULL : listing.name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == NULL) continue;
    struct link_map *map;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0) dl_iterate_phdr(rebind_if_same, map);
    dlclose(handle);
  }
  dlerror();
}

static int count_changes(struct dl_phdr_info *info, size_t size, void *generation) {
  *(uint64_t *)generation = info->dlpi_adds + info->dlpi_subs;
  return 1;
}

uint64_t loader_generation(void) {
  uint64_t generation;
  dl_iterate_phdr(count_changes, &generation);
  return generation;
}

bool is_nodes_code(uintptr_t address) { return address - node_code_start < node_code_size; }

static int learn_from_object(struct dl_phdr_info *info, size_t size, void *unused) {
  if (contains(info, (uintptr_t)hooks)) visit_slots(&(struct object){info}, learn_original);
  const Elf64_Phdr *code = segment_at(info, PT_LOAD, in_node);
  if (code != NULL) {
    node_code_start = info->dlpi_addr + code->p_vaddr;
    node_code_size = code->p_memsz;
  }
  return 0;
}

// The helper is linked to be bound at once, so its slots are final by now.
static __attribute__((constructor)) void learn_addresses(void) {
  for (int hook = 0; hook < HOOK_COUNT; hook++) stubs[hook] = (uintptr_t)dlsym(RTLD_DEFAULT, hooks[hook].name);
  in_node = (uintptr_t)dlsym(RTLD_DEFAULT, "napi_create_function");
  in_unwinder = (uintptr_t)dlsym(RTLD_DEFAULT, "_Unwind_Find_FDE");
  dl_iterate_phdr(learn_from_object, NULL);
}
