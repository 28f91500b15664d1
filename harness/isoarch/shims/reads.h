/* The part of follow.c that lists what a build looks at, in the file ISOARCH_READS.
   `session/command/inputs.py` reads it. An entry is a letter, a path and a zero. */
enum { OPENED = 'r', LOOKED_FOR = 's', UNKNOWN = '?' };
static char reads[PATH_MAX];

static void looked(char how, int folder, const char *name) {
    if (!*reads || !name || (!*name && how != UNKNOWN)) return;
    int before = errno;
    char room[PATH_MAX], here[PATH_MAX] = "";
    const char *path = path_at(folder, name, room);
    if (*path != '/' && getcwd(here, sizeof here - 1)) strcat(here, "/");
    char entry[strlen(here) + strlen(path) + 2];
    *entry = how;
    stpcpy(stpcpy(entry + 1, here), path);
    int file = syscall(SYS_openat, AT_FDCWD, reads, O_WRONLY | O_APPEND | O_CLOEXEC, 0);
    if (file >= 0) syscall(SYS_write, file, entry, sizeof entry), syscall(SYS_close, file);
    errno = before;
}

/* Each only passes its arguments on, so it needs no types. */
#define PASSING_ON(name, first)                                              \
    static long (*next_##name)(long, long, long, long, long);                \
    long our_##name(long, long, long, long, long) __asm__(#name);            \
    long our_##name(long a, long b, long c, long d, long e) {                \
        first;                                                               \
        if (!next_##name) next_##name = dlsym(RTLD_NEXT, #name);             \
        return next_##name ? next_##name(a, b, c, d, e) : (errno = ENOSYS, -1); \
    }
#define BY_PATH(name, how) PASSING_ON(name, looked(how, AT_FDCWD, (char *)a))
#define BY_FOLDER(name) PASSING_ON(name, looked(LOOKED_FOR, a, (char *)b))

/* The network, or a compiler's server. */
PASSING_ON(connect, looked(UNKNOWN, AT_FDCWD, ""))
BY_PATH(opendir, OPENED)
#define SEES_ALL (__GLIBC_PREREQ(2, 33) && __SIZEOF_LONG__ == 8)
#if SEES_ALL
BY_PATH(stat, LOOKED_FOR) BY_PATH(stat64, LOOKED_FOR) BY_PATH(access, LOOKED_FOR)
BY_PATH(lstat, LOOKED_FOR) BY_PATH(lstat64, LOOKED_FOR) BY_PATH(eaccess, LOOKED_FOR)
BY_FOLDER(fstatat) BY_FOLDER(fstatat64) BY_FOLDER(statx) BY_FOLDER(faccessat)
#endif

static int loaded(struct dl_phdr_info *library, size_t size, void *nothing) {
    if (*library->dlpi_name == '/') looked(OPENED, AT_FDCWD, library->dlpi_name);
    return 0;
}

__attribute__((constructor)) static void begin_reads(void) {
    /* These two are called between vfork and exec, too late to look them up. */
#if SEES_ALL
    next_stat64 = dlsym(RTLD_NEXT, "stat64"), next_access = dlsym(RTLD_NEXT, "access");
#endif
    strncpy(reads, value_in(environ, "ISOARCH_READS") ?: "", sizeof reads - 1);
    if (*reads) dl_iterate_phdr(loaded, NULL);
#if !SEES_ALL && !defined GUEST
    looked(UNKNOWN, AT_FDCWD, "");
#endif
}
