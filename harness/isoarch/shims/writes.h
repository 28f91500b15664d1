/* The part of follow.c that logs each file which is written outside the folder ISOARCH_INSIDE,
   and each that is read if ISOARCH_LIBRARIES is set. */
#include <sys/mman.h>

#include "reads.h"

static void wrote(int folder, const char *name) {
    const char *inside = ours("ISOARCH_INSIDE");
    if (!inside) return;
    int before = errno;
    char room[PATH_MAX];
    const char *path = path_at(folder, name, room);
    int own = !strncmp(path, inside, strlen(inside)) && !strstr(path, "/..");
    if (!own && (*name || *path == '/') && strcmp(path, "/dev/null")) note("file", path, "", "");
    errno = before;
}

static void was_read(int folder, const char *name) {
    if (!ours("ISOARCH_LIBRARIES")) return;
    int before = errno;
    char room[PATH_MAX];
    const char *path = path_at(folder, name, room);
    if ((*name || *path == '/') && strncmp(path, "/proc/", 6)) note("read", path, "", "");
    errno = before;
}

static int opened(int file, int flags) {
    if (file >= 0 && (flags & O_ACCMODE) != O_RDONLY) wrote(file, "");
    /* O_DSYNC marks the session's own look at a file. */
    if (file >= 0 && !(flags & (O_WRONLY | O_TRUNC | O_DIRECTORY | O_DSYNC))) was_read(file, "");
    return file;
}

static FILE *opened_stream(FILE *file, const char *mode) {
    if (file && strpbrk(mode, "wa+")) wrote(fileno(file), "");
    if (file && *mode == 'r') was_read(fileno(file), "");
    return file;
}

#define MODE                                                                                 \
    ({                                                                                       \
        va_list rest;                                                                        \
        va_start(rest, flags);                                                               \
        int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
        va_end(rest);                                                                        \
        mode;                                                                                \
    })

/* Each has a twin for large files, and `open` one more for fortified programs. */
#define OPENERS(bits)                                                                        \
    int open##bits(const char *path, int flags, ...) {                                       \
        looked(OPENED, AT_FDCWD, path);                                                      \
        return opened(NEXT(open##bits)(path, flags, MODE), flags);                           \
    }                                                                                        \
    int openat##bits(int folder, const char *path, int flags, ...) {                         \
        looked(OPENED, folder, path);                                                        \
        return opened(NEXT(openat##bits)(folder, path, flags, MODE), flags);                 \
    }                                                                                        \
    int __open##bits##_2(const char *path, int flags) { return open##bits(path, flags); }    \
    int __openat##bits##_2(int at, const char *path, int flags) {                            \
        return openat##bits(at, path, flags);                                                \
    }                                                                                        \
    int creat##bits(const char *path, mode_t mode) {                                         \
        return opened(NEXT(creat##bits)(path, mode), O_WRONLY);                              \
    }                                                                                        \
    int mkstemp##bits(char *name) { return opened(NEXT(mkstemp##bits)(name), O_RDWR); }      \
    FILE *fopen##bits(const char *path, const char *mode) {                                  \
        looked(OPENED, AT_FDCWD, path);                                                      \
        return opened_stream(NEXT(fopen##bits)(path, mode), mode);                           \
    }                                                                                        \
    FILE *freopen##bits(const char *path, const char *mode, FILE *file) {                    \
        looked(OPENED, AT_FDCWD, path);                                                      \
        return opened_stream(NEXT(freopen##bits)(path, mode, file), mode);                   \
    }
OPENERS()
OPENERS(64)

int shm_open(const char *name, int flags, mode_t mode) {
    __typeof__(shm_open) *real = NEXT(shm_open);
    return real ? opened(real(name, flags, mode), flags) : (errno = ENOSYS, -1);
}

int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int file,
                                     const char *path, int flags, mode_t mode) {
    looked(OPENED, AT_FDCWD, path);
    if ((flags & O_ACCMODE) != O_RDONLY) wrote(AT_FDCWD, path);
    else was_read(AT_FDCWD, path);
    return NEXT(posix_spawn_file_actions_addopen)(actions, file, path, flags, mode);
}

/* A file that gets another name may be read by that one. */
static int moved(int failure, int at, const char *from, int folder, const char *to) {
    if (!failure) looked(OPENED, at, from), was_read(at, from), wrote(folder, to);
    return failure;
}

int rename(const char *from, const char *to) {
    return moved(NEXT(rename)(from, to), AT_FDCWD, from, AT_FDCWD, to);
}

int link(const char *from, const char *to) {
    return moved(NEXT(link)(from, to), AT_FDCWD, from, AT_FDCWD, to);
}

int renameat(int at, const char *from, int folder, const char *to) {
    return moved(NEXT(renameat)(at, from, folder, to), at, from, folder, to);
}

int renameat2(int at, const char *from, int folder, const char *to, unsigned flags) {
    return moved(NEXT(renameat2)(at, from, folder, to, flags), at, from, folder, to);
}

int linkat(int at, const char *from, int folder, const char *to, int flags) {
    return moved(NEXT(linkat)(at, from, folder, to, flags), at, from, folder, to);
}
