/* Lists each directory in an order that follows from the seed and the names alone.

   An odd seed gives the reverse of the even one below it, and 0 is the order of the names. */
#include "callers.h"

#include <dirent.h>
#include <pthread.h>
#include <stddef.h>

static struct listing {
    DIR *folder;
    struct dirent64 **entries;
    size_t count, given;
    struct listing *next;
} *listings;
static int64_t level;
static THREAD_LOCAL char held;
static char busy, listed;

static void hold(void) { lock(&busy); }
static void release(void) { unlock(&busy); }

__attribute__((constructor)) static void start(void) {
    level = setting("ISOARCH_LISTING");
    witness("listed");
    pthread_atfork(hold, release, release);
}

static uint64_t rank(const char *name, int64_t seed) {
    uint64_t hash = seed / 2;
    while (seed > 1 && *name) hash = mix(hash + (unsigned char)*name++);
    return hash;
}

SHARED int compare_names(const char *a, const char *b) {
    int64_t seed = held ? 0 : level;
    uint64_t x = rank(a, seed), y = rank(b, seed);
    int order = x == y ? strcmp(a, b) : x < y ? -1 : 1;
    return seed % 2 ? -order : order;
}

static int compare(const void *a, const void *b) {
    return compare_names((*(struct dirent64 **)a)->d_name, (*(struct dirent64 **)b)->d_name);
}

static void sort(struct dirent64 **entries, size_t count) {
    int answer = caller_of("directory-order");
    held = answer == HELD;
    if (count) qsort(entries, count, sizeof *entries, compare);
    held = 0;
    for (size_t i = 0; answer && i < count; i++)
        if (*entries[i]->d_name != '.') isoarch_gave(entries[i]->d_name);
}

static struct listing *find(DIR *folder, int remove) {
    hold();
    struct listing **link = &listings;
    while (*link && (*link)->folder != folder) link = &(*link)->next;
    struct listing *found = *link;
    if (found && remove) *link = found->next;
    release();
    return found;
}

static struct listing *load(DIR *folder) {
    struct listing *all = must(calloc(1, sizeof *all));
    size_t room = 0;
    for (struct dirent64 *entry; (entry = NEXT(readdir64)(folder));) {
        if (all->count == room)
            all->entries = must(realloc(all->entries, (room = 2 * room + 16) * sizeof entry));
        size_t size = entry->d_reclen;
        void *copy = must(malloc(size > sizeof *entry ? size : sizeof *entry));
        all->entries[all->count++] = memcpy(copy, entry, size);
    }
    sort(all->entries, all->count);
    all->folder = folder;
    hold();
    all->next = listings, listings = all, listed = 1;
    release();
    return all;
}

static void forget(DIR *folder) {
    struct listing *all = find(folder, 1);
    if (!all) return;
    while (all->count) free(all->entries[--all->count]);
    free(all->entries);
    free(all);
}

struct dirent64 *readdir64(DIR *folder) {
    struct listing *all = find(folder, 0) ?: load(folder);
    return all->given < all->count ? all->entries[all->given++] : NULL;
}

long telldir(DIR *folder) { return (find(folder, 0) ?: load(folder))->given; }

void seekdir(DIR *folder, long place) { (find(folder, 0) ?: load(folder))->given = place; }

void rewinddir(DIR *folder) {
    forget(folder);
    NEXT(rewinddir)(folder);
}

int closedir(DIR *folder) {
    forget(folder);
    return NEXT(closedir)(folder);
}

/* Each batch of entries, as far as the caller's buffer goes. */
ssize_t getdents64(int folder, void *buffer, size_t room) {
    ssize_t size = syscall(SYS_getdents64, folder, buffer, room);
    if (size <= 0) return size;
    char *copy = memcpy(must(malloc(size)), buffer, size);
    struct dirent64 **entries = must(malloc(size));
    size_t count = 0;
    for (char *at = copy; at < copy + size; at += entries[count++]->d_reclen)
        entries[count] = (struct dirent64 *)at;
    sort(entries, count);
    for (size_t i = 0; i < count; i++) buffer = mempcpy(buffer, entries[i], entries[i]->d_reclen);
    free(entries), free(copy);
    return size;
}

int isoarch_listed(void) { return listed; }

#include "walks.h"
