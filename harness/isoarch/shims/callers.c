/* Tells the other libraries who called them, so that a factor is varied for chosen lines alone.
   causes/locate/callers.py writes and reads the files.

   ISOARCH_CALLERS     a folder. Its `table` lists places in programs, each varied or held, and the
                       innermost that is on the stack decides. Without one, each stack is logged.
   ISOARCH_CALLERS_OF  the factor.
   ISOARCH_STRIPPED    if set, a process with no line tables at all is looked at too.

   A place is 32 bits that name a loaded file, and 32 of an offset in it. Each such file is copied
   beside the folder, since a session removes what it built. Nothing here allocates. */
#include "callers.h"

#include <limits.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unwind.h>

enum { MODULES = 1024, DEPTH = 32, STACKS = 1 << 17, VALUES = 8, ROW = 18, LARGE = 1 << 25 };

extern void Py_Initialize(void) __attribute__((weak));

static struct module {
    uintptr_t low, high, base;
    const char *path;
    uint32_t id;
    char has_lines, is_python;
} modules[MODULES];
static struct stack { uint64_t hash; int values; } stacks[2 * STACKS];
struct walk { uint64_t places[DEPTH]; int depth, answer; };

static const char *folder, *wanted, *table;
static size_t rows;
static unsigned long long loads;
static int count, logged, worth_a_look;
static char busy, ready;
static THREAD_LOCAL struct stack *last;
static THREAD_LOCAL int asking;

/* By the system's own call, so that it is not counted among the files that a command writes. */
static int open_at(const char *path, int flags) {
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_LARGEFILE, 0600);
}

int isoarch_callers_file(const char *name, int flags) {
    char path[strlen(folder) + strlen(name) + 2];
    strcpy(stpcpy(stpcpy(path, folder), "/"), name);
    return open_at(path, flags);
}

/* Null if there is no such file. */
const char *isoarch_callers_text(const char *name, size_t *size) {
    int file = isoarch_callers_file(name, O_RDONLY);
    if (file < 0) return NULL;
    *size = lseek(file, 0, SEEK_END);
    const char *text = *size ? mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0) : "";
    syscall(SYS_close, file);
    return text == MAP_FAILED ? NULL : text;
}

/* A line of the log, about the stack that this thread last asked from. */
void isoarch_callers_note(char kind, const char *text) {
    if (!last) return;
    char line[PATH_MAX + 32] = {kind, ' '}, *end = hex(line + 2, last->hash, 16);
    for (*end++ = ' '; *text && end < line + sizeof line - 1; text++)
        *end++ = *text == '\n' ? ' ' : *text;
    *end++ = '\n';
    int before = errno, file = isoarch_callers_file("log", O_WRONLY | O_CREAT | O_APPEND);
    if (file >= 0) syscall(SYS_write, file, line, end - line), syscall(SYS_close, file);
    errno = before;
}

void isoarch_gave(const char *text) {
    if (last && last->values < VALUES) last->values++, isoarch_callers_note('v', text);
}

static int has_lines(const char *path) {
    ElfW(Ehdr) head;
    ElfW(Shdr) names, section;
    char name[sizeof ".debug_line"];
    int file = open_at(path, O_RDONLY), found = 0;
    if (file < 0) return 0;
#define READS(thing, at) (pread(file, &(thing), sizeof(thing), at) == sizeof(thing))
    if (READS(head, 0) && READS(names, head.e_shoff + head.e_shstrndx * sizeof names))
        for (int i = 0; i < head.e_shnum && !found; i++)
            found = READS(section, head.e_shoff + i * sizeof section) &&
                    READS(name, names.sh_offset + section.sh_name) && !memcmp(name, ".debug_line", sizeof name);
    syscall(SYS_close, file);
    return found;
}

static struct module *module_at(uintptr_t address) {
    for (int i = __atomic_load_n(&count, __ATOMIC_ACQUIRE); i--;)
        if (address >= modules[i].low && address < modules[i].high) return &modules[i];
    return NULL;
}

/* The loader's lock is held. */
static int take_in(struct dl_phdr_info *info, size_t size, void *first) {
    if (*(int *)first && info->dlpi_adds == loads) return 1;
    *(int *)first = 0, loads = info->dlpi_adds;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_X) || count == MODULES) continue;
        uintptr_t low = info->dlpi_addr + part->p_vaddr;
        struct module new = {low, low + part->p_memsz, info->dlpi_addr}, *old = module_at(low);
        new.path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
        if (old && old->high == new.high && old->path == new.path) continue;
        new.is_python = (uintptr_t)Py_Initialize - low < part->p_memsz;
        new.has_lines = !new.is_python && has_lines(new.path);
        worth_a_look |= new.has_lines;
        modules[count] = new;
        __atomic_add_fetch(&count, 1, __ATOMIC_RELEASE);
    }
    return 0;
}

static void keep(const struct module *module, uint32_t id) {
    char name[20] = "../", path[PATH_MAX] = "";
    char *end = hex(name + 3, id, 8);
    int to = isoarch_callers_file(name, O_WRONLY | O_CREAT | O_EXCL);
    if (to < 0) return;
    int from = open_at(module->path, O_RDONLY);
    off_t at = 0, size = lseek(from, 0, SEEK_END);
    if (module->has_lines || size < LARGE)
        while (sendfile(to, from, &at, LARGE) > 0) continue;
    syscall(SYS_close, from), syscall(SYS_close, to);
    if (syscall(SYS_readlinkat, AT_FDCWD, module->path, path, sizeof path - 1) < 0)
        strncpy(path, module->path, sizeof path - 1);
    strcpy(end, ".path");
    to = isoarch_callers_file(name, O_WRONLY | O_CREAT);
    syscall(SYS_write, to, path, strlen(path)), syscall(SYS_close, to);
}

/* By its code, since a test may build it anew, and elsewhere, in each run. */
static uint32_t id_of(struct module *module) {
    if (module->id) return module->id;
    uint64_t hash = module->high - module->low, word;
    for (uintptr_t at = module->low; at + 8 <= module->high && at < module->low + (1 << 20); at += 8)
        hash = mix(hash + *(uint64_t *)memcpy(&word, (void *)at, 8));
    if (!table) keep(module, hash | 1);
    return module->id = hash | 1;
}

static int in_table(uint64_t place) {
    for (size_t low = 0, high = rows; low < high;) {
        const char *row = table + (low + high) / 2 * ROW;
        uint64_t found = from_hex(row, 16);
        if (found == place) return row[16] == '+' ? HELD : VARIED;
        if (found < place) low = (low + high) / 2 + 1;
        else high = (low + high) / 2;
    }
    return UNASKED;
}

/* A call made by Python's interpreter belongs to the Python code, and not to the C that ran it. */
static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *given) {
    struct walk *walk = given;
    uintptr_t call = _Unwind_GetIP(context) - 1;
    struct module *module = module_at(call);
    if (!module || module->is_python) return _URC_END_OF_STACK;
    if (module == module_at((uintptr_t)step)) return _URC_NO_REASON;
    uint64_t place = (uint64_t)id_of(module) << 32 | (uint32_t)(call - module->base);
    walk->places[walk->depth++] = place;
    walk->answer = in_table(place);
    return walk->answer || walk->depth == DEPTH ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void log_once(const struct walk *walk) {
    uint64_t hash = 0;
    for (int i = 0; i < walk->depth; i++) hash = mix(hash + walk->places[i]);
    lock(&busy);
    size_t at = hash % (2 * STACKS);
    while (stacks[at].hash && stacks[at].hash != hash) at = (at + 1) % (2 * STACKS);
    int new = !stacks[at].hash && logged < STACKS;
    if (new) stacks[at].hash = hash, logged++;
    unlock(&busy);
    last = stacks[at].hash == hash ? &stacks[at] : NULL;
    if (!new) return;
    char text[16 * DEPTH + 1];
    for (int i = 0; i < walk->depth; i++) hex(text + 16 * i, walk->places[i], 16);
    isoarch_callers_note('s', text);
}

static void after_fork(void) { busy = 0; }

static void begin(void) {
    const char *given = getenv("ISOARCH_CALLERS_OF");
    if (given && (folder = getenv("ISOARCH_CALLERS"))) {
        table = isoarch_callers_text("table", &rows), rows /= ROW;
        worth_a_look = getenv("ISOARCH_STRIPPED") != NULL;
        wanted = given;
    }
    ready = 1;
}

__attribute__((constructor)) static void start(void) {
    isoarch_caller("");
    pthread_atfork(NULL, NULL, after_fork);
}

static __attribute__((noinline)) int look(void) {
    struct walk walk = {.depth = 0};
    int first = 1;
    last = NULL;
    dl_iterate_phdr(take_in, &first);
    if (worth_a_look) _Unwind_Backtrace(step, &walk);
    if (!table && walk.depth) log_once(&walk);
    return walk.answer ?: VARIED;
}

int isoarch_caller(const char *factor) {
    if (asking) return UNASKED;
    int before = errno;
    asking = 1;
    if (!ready) begin();
    int answer = wanted && !strcmp(factor, wanted) ? look() : UNASKED;
    asking = 0, errno = before;
    return answer;
}
