/* Preloaded into the host's programs, this starts a program of an emulated target under its
   emulator, as binfmt would. ISOARCH_LOADER has the emulator's words, a line each. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const ElfW(Ehdr) __ehdr_start;

/* How to start a program in the end: by exec, or by spawn if `pid` is set. */
struct start {
    const char *function;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    int spawns;
};

static int call(const struct start *how, const char *path, char *const *argv, char *const *env) {
    void *real = dlsym(RTLD_NEXT, how->function);
    if (how->spawns)
        return ((__typeof__(posix_spawn) *)real)(how->pid, path, how->actions, how->attributes,
                                                 argv, env);
    return ((__typeof__(execve) *)real)(path, argv, env);
}

static int is_foreign(const char *path) {
    ElfW(Ehdr) head;
    int file = strchr(path, '/') && !access(path, X_OK) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return 0;
    ssize_t size = read(file, &head, sizeof head);
    close(file);
    return size == sizeof head && !memcmp(head.e_ident, ELFMAG, SELFMAG) &&
           head.e_machine != __ehdr_start.e_machine;
}

static size_t count(char *const *list) {
    size_t n = 0;
    while (list && list[n]) n++;
    return n;
}

/* Nothing here allocates, since it may run between vfork and exec. */
static int start(const struct start *how, const char *path, char *const *argv, char *const *env) {
    const char *given = getenv("ISOARCH_LOADER"), *ran = getenv("ISOARCH_RAN");
    if (!given) return call(how, path, argv, env);
    char loader[strlen(given) + 1], *words[strlen(given) + count(argv) + 5], *rest;
    size_t n = 0, kept = 0;
    strcpy(loader, given);
    for (char *word = strtok_r(loader, "\n", &rest); word; word = strtok_r(NULL, "\n", &rest))
        words[n++] = word;
    int foreign = is_foreign(path);
    if (!n || (!foreign && strcmp(path, words[0]))) return call(how, path, argv, env);

    if (ran) close(open(ran, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    /* The target's own loader would complain of this library. */
    char *without[count(env) + 1];
    for (size_t i = 0; i < count(env); i++)
        if (strncmp(env[i], "LD_PRELOAD=", 11)) without[kept++] = env[i];
    without[kept] = NULL;
    if (!foreign) return call(how, path, argv, without);

    words[n++] = "-0";
    words[n++] = argv[0] ? argv[0] : (char *)path;
    words[n++] = (char *)path;
    for (size_t i = 1; i < count(argv); i++) words[n++] = argv[i];
    words[n] = NULL;
    return call(how, words[0], words, without);
}

int execve(const char *path, char *const argv[], char *const env[]) {
    return start(&(struct start){"execve"}, path, argv, env);
}

int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }

int execvpe(const char *path, char *const argv[], char *const env[]) {
    return start(&(struct start){"execvpe"}, path, argv, env);
}

int execvp(const char *path, char *const argv[]) { return execvpe(path, argv, environ); }

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
    return start(&(struct start){"posix_spawn", pid, actions, attributes, 1}, path, argv, env);
}

int posix_spawnp(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
    return start(&(struct start){"posix_spawnp", pid, actions, attributes, 1}, path, argv, env);
}
