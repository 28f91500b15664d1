/* The part of follow.c that lists what a build looks at, in the file ISOARCH_READS.
   `session/command/inputs.py` reads it. An entry is a letter, a path and a zero. */
enum { OPENED = 'r', LOOKED_FOR = 's', LINKED_TO = 'l', UNKNOWN = '?' };
static char reads[PATH_MAX];

static void list_read(char how, const char *path) {
    char here[PATH_MAX] = "";
    if (*path != '/' && getcwd(here, sizeof here - 1)) strcat(here, "/");
    char entry[strlen(here) + strlen(path) + 2];
    *entry = how;
    stpcpy(stpcpy(entry + 1, here), path);
    int file = syscall(SYS_openat, AT_FDCWD, reads, O_WRONLY | O_APPEND | O_CLOEXEC, 0);
    if (file >= 0) syscall(SYS_write, file, entry, sizeof entry), syscall(SYS_close, file);
}

/* Where the path leads is listed too, since a link on the way may be gone when the build ends. */
static void looked(char how, int folder, const char *name) {
    if (!*reads || !name || (!*name && how != UNKNOWN) || !strncmp(name, "/proc/self/fd/", 14))
        return;
    int before = errno;
    char room[PATH_MAX];
    list_read(how, path_at(folder, name, room));
    int is_device = !strncmp(name, "/dev/", 5) || !strncmp(name, "/proc/", 6);
    int file = is_device ? -1 : syscall(SYS_openat, folder, name, O_PATH | O_CLOEXEC, 0);
    if (file >= 0) {
        const char *real = path_at(file, "", room);
        if (*real == '/' && strcmp(real, name)) list_read(how, real);
        syscall(SYS_close, file);
    }
    errno = before;
}

static void linked(const char *target, int folder, const char *name) {
    if (!*reads || !target || !name) return;
    const char *slash = strrchr(name, '/');
    char path[strlen(name) + strlen(target) + 1];
    strcpy(mempcpy(path, name, slash && *target != '/' ? slash + 1 - name : 0), target);
    looked(LINKED_TO, folder, path), looked(LOOKED_FOR, folder, name);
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
PASSING_ON(symlink, linked((char *)a, AT_FDCWD, (char *)b))
PASSING_ON(symlinkat, linked((char *)a, b, (char *)c))
BY_PATH(readlink, LOOKED_FOR) BY_PATH(__readlink_chk, LOOKED_FOR) BY_PATH(chdir, LOOKED_FOR)
BY_FOLDER(readlinkat) BY_FOLDER(__readlinkat_chk)
BY_PATH(__realpath_chk, LOOKED_FOR) BY_PATH(canonicalize_file_name, LOOKED_FOR)
/* Under its own name, dlsym may find an old version that takes no null. */
long our_realpath(long, long) __asm__("realpath");
long our_realpath(long path, long room) { return our___realpath_chk(path, room, PATH_MAX, 0, 0); }
/* What a build did by these must still be so, or it is done again. */
BY_PATH(mkdir, LOOKED_FOR) BY_PATH(rmdir, LOOKED_FOR) BY_PATH(unlink, LOOKED_FOR)
BY_PATH(remove, LOOKED_FOR) BY_PATH(chmod, LOOKED_FOR)
BY_FOLDER(mkdirat) BY_FOLDER(unlinkat) BY_FOLDER(fchmodat)
#define SEES_ALL (__GLIBC_PREREQ(2, 33) && __SIZEOF_LONG__ == 8)
#if __GLIBC_PREREQ(2, 33)
BY_PATH(stat, LOOKED_FOR) BY_PATH(stat64, LOOKED_FOR) BY_PATH(access, LOOKED_FOR)
BY_PATH(lstat, LOOKED_FOR) BY_PATH(lstat64, LOOKED_FOR) BY_PATH(eaccess, LOOKED_FOR)
BY_FOLDER(fstatat) BY_FOLDER(fstatat64) BY_FOLDER(statx) BY_FOLDER(faccessat)
BY_PATH(euidaccess, LOOKED_FOR)
#endif
#if SEES_ALL
BY_PATH(scandir, OPENED) BY_PATH(scandir64, OPENED)
#endif

static int loaded(struct dl_phdr_info *library, size_t size, void *nothing) {
    if (*library->dlpi_name == '/') looked(OPENED, AT_FDCWD, library->dlpi_name);
    return 0;
}

__attribute__((constructor)) static void begin_reads(void) {
    /* These are called between vfork and exec, too late to look them up. */
    next_chdir = dlsym(RTLD_NEXT, "chdir"), next_readlink = dlsym(RTLD_NEXT, "readlink");
    next___realpath_chk = dlsym(RTLD_NEXT, "__realpath_chk");
#if __GLIBC_PREREQ(2, 33)
    next_stat = dlsym(RTLD_NEXT, "stat");
    next_stat64 = dlsym(RTLD_NEXT, "stat64"), next_access = dlsym(RTLD_NEXT, "access");
#endif
    strncpy(reads, value_in(environ, "ISOARCH_READS") ?: "", sizeof reads - 1);
    if (*reads) dl_iterate_phdr(loaded, NULL);
#if !SEES_ALL && !defined GUEST
    looked(UNKNOWN, AT_FDCWD, "");
#endif
}
