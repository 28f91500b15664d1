/* glibc's own ways to list a folder never call our `readdir`. These do. */
#include "shim.h"

#include <dirent.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>

typedef int Filter(const struct dirent *);
typedef int Order(const struct dirent **, const struct dirent **);
SHARED int compare_names(const char *a, const char *b);

#if !TWIN
/* On 32 bits, an entry's own fields are narrower. It is rewritten in its place. */
static struct dirent *narrowed(struct dirent64 *wide) {
    struct dirent *entry = (struct dirent *)wide, head;
    if (!wide || sizeof *wide == sizeof *entry) return entry;
    head.d_ino = wide->d_ino, head.d_off = wide->d_off;
    head.d_reclen = wide->d_reclen, head.d_type = wide->d_type;
    memmove(entry->d_name, wide->d_name, strlen(wide->d_name) + 1);
    return memcpy(entry, &head, offsetof(struct dirent, d_name));
}

struct dirent *readdir(DIR *folder) { return narrowed(readdir64(folder)); }
#endif

#if TWIN != LONG_TIMES
static size_t size_of(const struct dirent *entry) {
    return offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1;
}

int readdir_r(DIR *folder, struct dirent *into, struct dirent **found) {
    struct dirent *entry = readdir(folder);
    *found = entry ? memcpy(into, entry, size_of(entry)) : NULL;
    return 0;
}

int scandirat(int at, const char *path, struct dirent ***list, Filter *filter, Order *order) {
    int file = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), count = 0, room = 0;
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (!folder) return -1;
    *list = NULL;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (filter && !filter(entry)) continue;
        if (count == room) *list = must(realloc(*list, (room = 2 * room + 16) * sizeof entry));
        (*list)[count++] = memcpy(must(malloc(entry->d_reclen)), entry, size_of(entry));
    }
    closedir(folder);
    /* Entries that the caller's order takes for equal stay in ours. */
    if (count && order) qsort(*list, count, sizeof **list, (__compar_fn_t)order);
    return count;
}

int scandir(const char *path, struct dirent ***list, Filter *filter, Order *order) {
    return scandirat(AT_FDCWD, path, list, filter, order);
}
#endif

int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found) {
    if (!(flags & GLOB_ALTDIRFUNC)) {
        found->gl_opendir = (void *)opendir, found->gl_readdir = (void *)readdir;
        found->gl_closedir = (void *)closedir, found->gl_stat = stat, found->gl_lstat = lstat;
    }
    return NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}

#ifndef UNORDERED
static int in_our_order(const FTSENT **a, const FTSENT **b) {
    return compare_names((*a)->fts_name, (*b)->fts_name);
}

FTS *fts_open(char *const *paths, int flags, int (*order)(const FTSENT **, const FTSENT **)) {
    FTS *tree = NEXT(fts_open)(paths, flags, order);
    /* Only now, so that the paths stay in the order that they were given in. */
    if (tree && !order) tree->fts_compar = (void *)in_our_order;
    return tree;
}
#endif

struct walk {
    __nftw_func_t visit;
    int flags, old, start;
    dev_t device;
};

/* The folders that a walk is in, so that links lead it into no circle. */
struct way {
    struct stat status;
    const struct way *up;
};

static int visit(const struct walk *walk, const char *path, const struct stat *status, int kind,
                 struct FTW place) {
    if (walk->flags & FTW_CHDIR) {
        char parent[place.base + 2];
        strcpy(mempcpy(parent, path, place.base), ".");
        if (fchdir(walk->start) || chdir(parent)) return -1;
    }
    return walk->visit(path, status, walk->old && kind == FTW_SLN ? FTW_NS : kind, &place);
}

static int walk_from(const struct walk *walk, const char *path, struct FTW place,
                     const struct way *up) {
    struct way here = {.up = up};
    int flags = walk->flags, acts = flags & FTW_ACTIONRETVAL, result = 0;
    if (fstatat(walk->start, path, &here.status, flags & FTW_PHYS ? AT_SYMLINK_NOFOLLOW : 0)) {
        int link = !fstatat(walk->start, path, &here.status, AT_SYMLINK_NOFOLLOW);
        return up || link ? visit(walk, path, &here.status, link ? FTW_SLN : FTW_NS, place) : -1;
    }
    if (flags & FTW_MOUNT && here.status.st_dev != walk->device) return 0;
    if (!S_ISDIR(here.status.st_mode))
        return visit(walk, path, &here.status, S_ISLNK(here.status.st_mode) ? FTW_SL : FTW_F, place);
    for (const struct way *at = up; at; at = at->up)
        if (at->status.st_dev == here.status.st_dev && at->status.st_ino == here.status.st_ino)
            return 0;
    struct dirent **list;
    int count = scandirat(walk->start, path, &list, NULL, NULL);
    if (count < 0) return visit(walk, path, &here.status, FTW_DNR, place);
    if (!(flags & FTW_DEPTH)) result = visit(walk, path, &here.status, FTW_D, place);
    int stopped = result;
    for (int i = 0; i < count; free(list[i++])) {
        const char *name = list[i]->d_name;
        if (result || !strcmp(name, ".") || !strcmp(name, "..")) continue;
        char child[strlen(path) + strlen(name) + 2];
        char *base = stpcpy(stpcpy(child, path), strcmp(path, "/") ? "/" : "");
        strcpy(base, name);
        result = walk_from(walk, child, (struct FTW){base - child, place.level + 1}, &here);
        if (acts && result == FTW_SKIP_SUBTREE) result = 0;
    }
    free(list);
    if (acts && !stopped && result == FTW_SKIP_SIBLINGS) result = 0;
    return !result && flags & FTW_DEPTH ? visit(walk, path, &here.status, FTW_DP, place) : result;
}

static int walk_tree(const char *given, __nftw_func_t function, int flags, int old) {
    struct stat status = {0};
    char path[strlen(given) + 1];
    for (char *end = stpcpy(path, given); end > path + 1 && end[-1] == '/';) *--end = 0;
    stat(path, &status);
    struct walk walk = {function, flags, old, open(".", O_PATH | O_CLOEXEC), status.st_dev};
    int base = strrchr(path, '/') ? strrchr(path, '/') + 1 - path : 0;
    int result = walk_from(&walk, path, (struct FTW){base, 0}, NULL), failure = errno;
    if (flags & FTW_CHDIR) fchdir(walk.start);
    close(walk.start);
    errno = failure;
    int skips = result == FTW_SKIP_SUBTREE || result == FTW_SKIP_SIBLINGS;
    return flags & FTW_ACTIONRETVAL && skips ? 0 : result;
}

int nftw(const char *path, __nftw_func_t function, int most, int flags) {
    return walk_tree(path, function, flags, 0);
}

int ftw(const char *path, __ftw_func_t function, int most) {
    return walk_tree(path, (__nftw_func_t)function, 0, 1);
}

#if __SIZEOF_LONG__ == 8
/* On a 64-bit target, each twin for large files is the same function. */
#define ALIAS(twin, name) extern __typeof__(twin) twin __attribute__((alias(#name)));
ALIAS(readdir64_r, readdir_r)
ALIAS(scandir64, scandir)
ALIAS(scandirat64, scandirat)
ALIAS(glob64, glob)
ALIAS(fts64_open, fts_open)
ALIAS(nftw64, nftw)
ALIAS(ftw64, ftw)
#endif
