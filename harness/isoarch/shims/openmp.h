/* Calls in_a_team() in each thread as it enters one of GCC's OpenMP regions or leaves a barrier.
   libgomp wakes its threads by the system's own calls, which a library can't see. */

static void in_a_team(void);
/* This thread, or its region, was started at a line that is held still. */
static THREAD_LOCAL int keeps_its_place;

#define LOOPS(each) each(dynamic) each(guided) each(nonmonotonic_dynamic) each(nonmonotonic_guided)
#define NAME_OF(kind) "GOMP_parallel_loop_" #kind,
#define INDEX_OF(kind) LOOP_##kind,
static const char *const ENTRIES[] = {
    "GOMP_parallel", "GOMP_barrier", "GOMP_loop_end", LOOPS(NAME_OF)};
enum { PARALLEL, BARRIER, LOOP_END, LOOPS(INDEX_OF) ENTRY_COUNT };

/* The loaded file that holds an address, and its place in the order of loading. */
struct object { uintptr_t address, low, high; const char *path; int place; };
struct runtime { uintptr_t low, high; void *entries[ENTRY_COUNT]; };
struct region { void (*body)(void *), *data; struct runtime runtime; int held; };

static THREAD_LOCAL struct runtime last_found, *of_this_team;

static int holds(struct dl_phdr_info *info, size_t size, void *given) {
    struct object *object = given;
    object->place++;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &info->dlpi_phdr[i];
        uintptr_t low = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && object->address - low < part->p_memsz) {
            object->low = low, object->high = low + part->p_memsz, object->path = info->dlpi_name;
            return 1;
        }
    }
    return 0;
}

static struct object object_at(void *address) {
    struct object object = {(uintptr_t)address, .path = ""};
    dl_iterate_phdr(holds, &object);
    return object;
}

/* Wheels each bring a libgomp of their own, which RTLD_NEXT can't see. As the loader would have,
   take the global one if it was there first, and otherwise the one that the caller links. */
static struct runtime *runtime_for(void *code) {
    if ((uintptr_t)code >= last_found.low && (uintptr_t)code < last_found.high) return &last_found;
    struct object caller = object_at(code);
    void *global = dlsym(RTLD_NEXT, ENTRIES[PARALLEL]), *source = RTLD_NEXT;
    if (!global || object_at(global).place > caller.place) {
        void *own = *caller.path ? dlopen(caller.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *linked = own ? dlsym(own, ENTRIES[PARALLEL]) : NULL;
        if (linked && !strstr(object_at(linked).path, "/isoarch-"))
            source = own;
        else if (!global)
            source = dlopen("libgomp.so.1", RTLD_LAZY) ?: RTLD_NEXT;
    }
    last_found = (struct runtime){caller.low, caller.high};
    for (int i = 0; i < ENTRY_COUNT; i++) last_found.entries[i] = dlsym(source, ENTRIES[i]);
    dlerror();
    return &last_found;
}

static void enter(void *given) {
    struct region *region = given;
    struct runtime *outer = of_this_team;
    int was = keeps_its_place;
    of_this_team = &region->runtime, keeps_its_place = region->held;
    in_a_team();
    region->body(region->data);
    of_this_team = outer, keeps_its_place = was;
}

static struct region region_of(void (*body)(void *), void *data) {
    return (struct region){body, data, *runtime_for(body), caller_of("thread-start") == HELD};
}

static unsigned team_of(unsigned asked) {
    return !asked && caller_of("threads") == HELD ? setting("ISOARCH_STILL_OMP_NUM_THREADS") : asked;
}

void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    struct region region = region_of(body, data);
    threads = team_of(threads);
    ((__typeof__(GOMP_parallel) *)region.runtime.entries[PARALLEL])(enter, &region, threads, flags);
}

#define PARALLEL_LOOP(kind)                                                                       \
    void GOMP_parallel_loop_##kind(void (*body)(void *), void *data, unsigned threads, long from, \
                                   long to, long step, long chunk, unsigned flags) {              \
        struct region region = region_of(body, data);                                             \
        __typeof__(GOMP_parallel_loop_##kind) *real = region.runtime.entries[LOOP_##kind];        \
        real(enter, &region, team_of(threads), from, to, step, chunk, flags);                     \
    }
LOOPS(PARALLEL_LOOP)

static void meet(int entry, void *caller) {
    void (*real)(void) = (of_this_team ?: runtime_for(caller))->entries[entry];
    if (real) real();
    if (of_this_team) in_a_team();
}

void GOMP_barrier(void) { meet(BARRIER, __builtin_return_address(0)); }

void GOMP_loop_end(void) { meet(LOOP_END, __builtin_return_address(0)); }
