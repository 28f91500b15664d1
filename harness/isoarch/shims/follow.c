/* Follows a run into every program that it starts. `session/followed.py` reads the log.

   - Each program that loads this logs itself, and one that won't is logged by its parent.
   - A child gets our variables and libraries even where its parent drops them, as `env -i` does.
   - A program of an emulated target starts under its emulator, as binfmt would have it.
   - Files that are written outside the folder ISOARCH_INSIDE are logged too.
   - So are the libraries that a program loads and the files that it reads, if ISOARCH_LIBRARIES
     is set.

   For an emulated target it is built twice, with the machines HOST and TARGET defined, and for the
   target itself with GUEST as well. Built once, it emulates only to hide the CPU's features.
   Nothing allocates, since it may run between vfork and exec. */
#include "shim.h"

#include <spawn.h>
#include <stdarg.h>
#include <sys/auxv.h>

#include "program.h"

#ifndef HOST
#define HOST machine_of(&__ehdr_start)
#define TARGET HOST
#endif

enum { MOST = 128 };
static char *kept[MOST + 1], room[1 << 15];
static __typeof__(execve) *real_execve;

static size_t count(char *const *list) {
    size_t n = 0;
    while (list && list[n]) n++;
    return n;
}

/* `name` may go on with `=`. A shell has a getenv of its own, so that is not used. */
static char *value_in(char *const *list, const char *name) {
    size_t size = strcspn(name, "=");
    for (; list && *list; list++)
        if (!strncmp(*list, name, size) && (*list)[size] == '=') return *list + size + 1;
    return NULL;
}

static const char *ours(const char *name) { return value_in(environ, name) ?: value_in(kept, name); }

static int is_always_passed(const char *entry) {
    return !strncmp(entry, "ISOARCH_", 8) || !strncmp(entry, "QEMU_", 5);
}

static int is_listed(const char *entry, const char *names) {
    size_t size = strcspn(entry, "=");
    for (const char *at = names; at && *at; at += strcspn(at, " "), at += strspn(at, " "))
        if (strcspn(at, " ") == size && !strncmp(at, entry, size)) return 1;
    return 0;
}

/* An entry is five fields, each ended by a zero, in one write. */
static void note(const char *kind, const char *path, const char *name, const char *argument) {
    const char *folder = ours("ISOARCH_LOG");
    if (!folder) return;
    int before = errno;
    char here[PATH_MAX] = "";
    if ((*path != '/' || (*name && *name != '/')) && getcwd(here, sizeof here - 1)) strcat(here, "/");
    if (strlen(argument) >= PATH_MAX) argument = "";
    char log[strlen(folder) + 8];
    char entry[2 * strlen(here) + strlen(path) + strlen(name) + strlen(argument) + 48], *end;
    end = stpcpy(entry, kind) + 1;
    end = stpcpy(stpcpy(end, *path == '/' ? "" : here), path) + 1;
    end = stpcpy(stpcpy(end, *name == '/' || !*name ? "" : here), name) + 1;
    end = stpcpy(end, argument) + 1;
    end += sprintf(end, "%d", getpid()) + 1;
    strcat(strcpy(log, folder), "/log");
    int file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file >= 0) syscall(SYS_write, file, entry, end - entry), syscall(SYS_close, file);
    errno = before;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *self) {
    const char *path = library->dlpi_name;
    if (strchr(path, '/')) note("library", path, self, "");
    return 0;
}

/* At each point after which some may be gone. To stand in for dlopen would change its search. */
__attribute__((destructor)) static void note_libraries(void) {
    if (!ours("ISOARCH_LIBRARIES")) return;
    char self[PATH_MAX] = "";
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", self, sizeof self - 1);
    dl_iterate_phdr(note_library, self);
}

int dlclose(void *library) {
    note_libraries();
    return NEXT(dlclose)(library);
}

__attribute__((constructor)) static void begin(int argc, char **argv) {
    real_execve = NEXT(execve);
    char *end = room, self[PATH_MAX] = "";
    const char *listed = value_in(environ, "ISOARCH_CARRY");
    for (size_t i = 0, n = 0; i < count(environ) && n < MOST; i++)
        if (is_always_passed(environ[i]) || is_listed(environ[i], listed))
            if (end + strlen(environ[i]) < room + sizeof room)
                end = stpcpy(kept[n++] = end, environ[i]) + 1;
    readlink("/proc/self/exe", self, sizeof self - 1);
    const char *name = (char *)getauxval(AT_EXECFN) ?: "", *first = argc > 1 ? argv[1] : "";
#ifdef GUEST
    note("target", self, name, first);
    /* What it starts is first of all the host's. qemu puts the target's libraries back. */
    setenv("LD_PRELOAD", ours("ISOARCH_PRELOAD") ?: "", 1);
#else
    note("host", self, name, first);
#endif
    note_libraries();
    if (ours("ISOARCH_HEAP") && dlsym(RTLD_DEFAULT, "isoarch_scatters") && !malloc_is_ours())
        note("allocator", self, name, "");
}

/* Declares `env`: the environment `given` with what it lacks of ours. */
#define COMPLETED(env, given, preloads)                                              \
    const char *ours_ = ours("ISOARCH_PRELOAD") ?: "";                               \
    const char *theirs_ = value_in(given, "LD_PRELOAD") ?: "";                       \
    char preload_[strlen(ours_) + strlen(theirs_) + 16], *env[count(given) + MOST + 2]; \
    join_preloads(preload_, ours_, theirs_, preloads);                               \
    complete(env, given, preload_);                                                  \
    const char *startup_ = ours("ISOARCH_PYTHON_STARTUP") ?: "";                     \
    char path_[strlen(startup_) + strlen(value_in(env, "PYTHONPATH") ?: "") + 16];   \
    keep_startup(env, startup_, path_)

/* Python's probes start from this folder, which a program's own PYTHONPATH would leave out. */
static void keep_startup(char **env, const char *folder, char *entry) {
    const char *theirs = value_in(env, "PYTHONPATH");
    if (!theirs || strstr(theirs, folder)) return;
    strcpy(stpcpy(stpcpy(stpcpy(entry, "PYTHONPATH="), folder), *theirs ? ":" : ""), theirs);
    for (; *env; env++)
        if (*env + sizeof "PYTHONPATH" == theirs) *env = entry;
}

static void join_preloads(char *entry, const char *own, const char *theirs, int wanted) {
    const char *found = strstr(theirs, own);
    char *end = stpcpy(entry, "LD_PRELOAD=");
    if (wanted && !found) end = stpcpy(stpcpy(end, own), *theirs ? ":" : "");
    if (!wanted && found) end = mempcpy(end, theirs, found - theirs), theirs = found + strlen(own);
    strcpy(end, theirs);
}

static void complete(char **env, char *const *given, char *preload) {
    size_t n = 0;
    /* Where only some variables were removed, that was meant. */
    int cleared = !value_in(given, "ISOARCH_CARRY");
    for (size_t i = 0; i < count(given); i++)
        if (strncmp(given[i], "LD_PRELOAD=", 11)) env[n++] = given[i];
    for (char **entry = kept; *entry; entry++) {
        char *now = value_in(environ, *entry);
        if (value_in(given, *entry) || !(cleared || is_listed(*entry, "ISOARCH_LOG QEMU_SET_ENV")))
            continue;
        env[n++] = now ? now - strcspn(*entry, "=") - 1 : *entry;
    }
    /* A session names its log after it has started. */
    char *log = value_in(environ, "ISOARCH_LOG");
    env[n] = NULL;
    if (log && !value_in(env, "ISOARCH_LOG")) env[n++] = log - sizeof "ISOARCH_LOG";
    if (preload[11]) env[n++] = preload;
    env[n] = NULL;
}

/* How to start a program in the end: by exec, or else by spawn. */
struct start {
    int searches, spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int call(const struct start *how, const char *path, char *const *argv, char *const *env) {
    if (how->spawns)
        return (how->searches ? NEXT(posix_spawnp) : NEXT(posix_spawn))(
            how->pid, path, how->actions, how->attributes, argv, env);
    return (how->searches ? NEXT(execvpe) : real_execve ?: NEXT(execve))(path, argv, env);
}

/* Where the host's own architecture is emulated, only its place tells whose a program is. */
static int is_the_targets(const char *path, struct program found) {
    if (found.script || found.machine != TARGET) return 0;
    if (TARGET != HOST) return 1;
    char real[PATH_MAX];
    const char *places = ours("ISOARCH_TARGETS_PLACES") ?: "";
    for (const char *at = places; *at && realpath(path, real); at += strcspn(at, "\n") + 1)
        if (!strncmp(real, at, strcspn(at, "\n"))) return !has_a_shadow(path);
    return 0;
}

static int emulate(const struct start *how, const char *path, int followed, char *const *argv,
                   char *const *env) {
    const char *given = ours("ISOARCH_LOADER"), *log = ours("ISOARCH_LOG");
    char loader[strlen(given) + 1], *words[strlen(given) + count(argv) + 12], *rest;
    char calls[strlen(log ?: "") + 16], preload[strlen(ours("ISOARCH_PRELOAD")) + 16];
    size_t n = 0;
    strcpy(loader, given);
    for (char *word = strtok_r(loader, "\n", &rest); word; word = strtok_r(NULL, "\n", &rest))
        words[n++] = word;
#ifndef GUEST
    char real[PATH_MAX];
    /* Once it runs, it can't tell itself from one of the host's. */
    if (followed && TARGET == HOST && realpath(path, real)) note("target", real, path, "");
#endif
    if (!followed) {
        /* It can't log what it starts, so qemu lists its system calls. */
        note("target-static", path, path, "");
        strcat(strcpy(preload, "LD_PRELOAD="), ours("ISOARCH_PRELOAD"));
        words[n++] = "-E", words[n++] = preload;
        strcat(strcpy(calls, log ?: ""), "/calls.%d");
        if (log) words[n++] = "-strace", words[n++] = "-D", words[n++] = calls;
    }
    words[n++] = "-0", words[n++] = count(argv) ? argv[0] : (char *)path, words[n++] = (char *)path;
    for (size_t i = 1; i < count(argv); i++) words[n++] = argv[i];
    words[n] = NULL;
    return call(how, words[0], words, env);
}

static int start(const struct start *how, const char *name, char *const *argv, char *const *given) {
    char place[PATH_MAX];
    const char *folders = value_in(environ, "PATH") ?: "/bin:/usr/bin";
    const char *path = how->searches ? search(name, folders, place) : name;
    const char *loader = ours("ISOARCH_LOADER") ?: "";
    int runs = is_executable(path);
    struct program found = runs ? inspect(path, 0) : (struct program){0};
    int emulated = *loader && is_the_targets(path, found);
    int is_qemu = strlen(path) == strcspn(loader, "\n") && !strncmp(path, loader, strlen(path));
    int upset = found.machine && (found.machine != HOST || found.other_loader);
    COMPLETED(env, given, emulated || !upset);
    if (emulated) return emulate(how, path, found.glibc, argv, env);
    if (runs && !is_qemu && (upset || !found.glibc)) note("host-static", path, path, "");
    int failure = call(how, name, argv, env);
    /* Its actions changed the folder, and so it was not the file that we looked for. */
    if (how->spawns && !failure && !runs) note("host-static", path, path, "");
    return failure;
}

int execve(const char *path, char *const argv[], char *const env[]) {
    return start(&(struct start){0}, path, argv, env);
}

int execvpe(const char *path, char *const argv[], char *const env[]) {
    return start(&(struct start){1}, path, argv, env);
}

int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }

int execvp(const char *path, char *const argv[]) { return execvpe(path, argv, environ); }

/* The path of an open file, and then of `name` in it if that is a folder. */
static const char *path_at(int folder, const char *name, char path[PATH_MAX]) {
    if (*name == '/' || folder == AT_FDCWD) return name;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    if (size < 0 || size + strlen(name) + 2 > PATH_MAX) return name;
    path[size] = 0;
    return *name ? strcat(strcat(path, "/"), name) : path;
}

int execveat(int folder, const char *name, char *const argv[], char *const env[], int flags) {
    char path[PATH_MAX], link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    const char *found = path_at(folder, name, path);
    return execve(*name || is_executable(found) ? found : link, argv, env);
}

int fexecve(int file, char *const argv[], char *const env[]) {
    return execveat(file, "", argv, env, 0);
}

#define WITH_LIST(name, function, environment)                         \
    int name(const char *path, const char *first, ...) {               \
        va_list rest;                                                  \
        size_t n = 1;                                                  \
        va_start(rest, first);                                         \
        for (const char *word = first; word; n++) word = va_arg(rest, char *); \
        va_end(rest);                                                  \
        char *argv[n];                                                 \
        argv[0] = (char *)first;                                       \
        va_start(rest, first);                                         \
        for (size_t i = 1; i < n; i++) argv[i] = va_arg(rest, char *); \
        char **env = environment;                                      \
        va_end(rest);                                                  \
        return function(path, argv, env);                              \
    }
WITH_LIST(execl, execve, environ)
WITH_LIST(execlp, execvpe, environ)
WITH_LIST(execle, execve, va_arg(rest, char **))

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
    return start(&(struct start){0, 1, pid, actions, attributes}, path, argv, env);
}

int posix_spawnp(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
    return start(&(struct start){1, 1, pid, actions, attributes}, path, argv, env);
}

/* These start the shell from inside the C library, with the process's own environment. */
#define THROUGH_THE_SHELL(result)                                                       \
    ({                                                                                  \
        COMPLETED(env, environ, 1);                                                     \
        char **before = environ;                                                        \
        int lacks = count(env) != count(before) || !strstr(theirs_, ours_);             \
        if (lacks) environ = env;                                                       \
        __auto_type result_ = result;                                                   \
        if (lacks) environ = before;                                                    \
        result_;                                                                        \
    })

int system(const char *command) { return THROUGH_THE_SHELL(NEXT(system)(command)); }

FILE *popen(const char *command, const char *mode) {
    return THROUGH_THE_SHELL(NEXT(popen)(command, mode));
}

#if defined MACHINE && !defined GUEST
#include <sys/utsname.h>

/* The tools that only report the machine name the target's. A compiler must still know its host. */
int uname(struct utsname *system) {
    int failure = NEXT(uname)(system);
    const char *name = program_invocation_short_name;
    if (!failure && (!strcmp(name, "uname") || !strcmp(name, "arch")))
        strcpy(system->machine, MACHINE);
    return failure;
}
#endif

#include "writes.h"

#if defined GUEST && __SIZEOF_LONG__ == 4
/* qemu hands on the host's 64-bit places in a folder, where a 32-bit kernel would give short ones.
   A program that is not built for large files would then find its folders empty. */
#define UNORDERED
#include "walks.h"
#endif
