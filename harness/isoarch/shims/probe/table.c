/* What a probed program is linked with. causes/locate/table.py describes the two files.

   All state is in those files, so any number of processes, and of copies of this code, share it. */
#define _GNU_SOURCE
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef uint64_t word;
#define GET(field) le64toh(field)
#define SET(field, value) ((field) = htole64(value))
#define IN_TURN UINT64_MAX

enum { WATCH, PUT, FORCE_FALSE, FORCE_TRUE };
enum { FEW = 32, STEPS = 64 };

struct site {
    word id, count, first, stored, impure, until, digest, agreed, parted;
    word order, own, other, action, from, room, strayed;
};
struct header { word records, sites, entries, room, clock, stored, spare[10]; };
struct entry { word key, value; };

static struct header *header;
static struct entry *entries;
/* Not on the heap, whose addresses a run may be about. */
static char folder[1024];
static int started;

/* Not through libc's open, which would count these among the files that the command wrote. */
static int open_file(const char *name, int flags) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_LARGEFILE);
}

static void *map(const char *name) {
    int file = open_file(name, O_RDWR);
    if (file < 0) return NULL;
    void *at = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return at == MAP_FAILED ? NULL : at;
}

static void start(void) {
    int before = errno;
    const char *given = getenv("ISOARCH_PROBES");
    if (given && strncpy(folder, given, sizeof folder - 1) && (entries = map("values")))
        header = map("sites");
    started = 1;
    errno = before;
}

static word mix(word a, word b) {
    word h = (a ^ b) * 0x9e3779b97f4a7c15u;
    h = (h ^ h >> 32) * 0xd6e8feb86659fd93u + a;
    return h ^ h >> 29;
}

static word tick(void) { return GET(SET(header->clock, GET(header->clock) + 1)); }

static void list(const char *text) {
    int before = errno, file = open_file("listing", O_WRONLY | O_APPEND);
    if (file >= 0) syscall(SYS_write, file, text, strlen(text)), close(file);
    errno = before;
}

/* Null if nothing is being probed, or there is no room. `text` describes the site, if given. */
static struct site *site_of(word id, const char *text) {
    if (!started) start();
    if (!header) return NULL;
    for (word step = 0, stored = htole64(id); step < STEPS; step++) {
        struct site *site = (struct site *)(header + 1) + ((id + step) & (GET(header->sites) - 1));
        if (!site->id) __sync_bool_compare_and_swap(&site->id, 0, stored);
        if (site->id != stored) continue;
        if (!site->first) {
            SET(site->first, tick());
            if (text) list(text);
        }
        return site;
    }
    return NULL;
}

/* With `value`, one that is not there is added. */
static struct entry *entry_of(struct site *site, word inputs, const word *value) {
    word key = mix(GET(site->id), inputs) | 1, stored = htole64(key);
    for (word step = 0; step < STEPS; step++) {
        struct entry *entry = entries + (((key >> 1) + step) & (GET(header->entries) - 1));
        if (!entry->key && !value) return NULL;
        /* The key is published last, or another thread would read a value that is not yet there. */
        if (!entry->key && __sync_bool_compare_and_swap(&entry->key, 0, htole64(2))) {
            SET(entry->value, *value);
            __atomic_store_n(&entry->key, stored, __ATOMIC_RELEASE);
            SET(site->stored, GET(site->stored) + 1);
            SET(header->stored, GET(header->stored) + 1);
        }
        if (entry->key == stored) return entry;
    }
    return NULL;
}

static void differs(struct site *site, word own, word other) {
    if (!site->order) SET(site->order, tick()), SET(site->own, own), SET(site->other, other);
}

/* Digests at intervals tell where a site that outgrew its room first parts. */
static void checkpoint(struct site *site, word count) {
    word digest = GET(site->digest);
    struct entry *entry = entry_of(site, mix(count, IN_TURN), header->records ? &digest : NULL);
    if (header->records || site->parted) return;
    if (entry && GET(entry->value) == digest) SET(site->agreed, count);
    else SET(site->parted, tick());
}

static void record(struct site *site, word count, word inputs, word value) {
    word stored = GET(site->stored), room = GET(site->room ? site->room : header->room);
    int crowded = !site->room && stored > FEW && GET(header->stored) > GET(header->entries) / 2;
    struct entry *entry = stored < room && !crowded ? entry_of(site, inputs, &value) : NULL;
    if (!entry) SET(site->until, count);
    else if (GET(entry->value) != value) SET(site->impure, 1);
}

static word probe(struct site *site, word inputs, word value) {
    if (!site) return value;
    word count = GET(site->count) + 1, action = GET(site->action), given = value;
    SET(site->count, count);
    if (action >= FORCE_FALSE) {
        if (value != action - FORCE_FALSE) differs(site, value, action - FORCE_FALSE);
        return action - FORCE_FALSE;
    }
    word key = inputs == IN_TURN ? count : inputs;
    if (count > GET(site->from) && (!site->until || count < GET(site->until))) {
        if (header->records) {
            record(site, count, key, value);
        } else {
            /* The other side's compiler may have made the expression a constant. */
            struct entry *entry = entry_of(site, key, NULL);
            if (!entry && !(entry = entry_of(site, 0, NULL))) {
                if (!site->strayed) SET(site->strayed, tick());
            } else if (GET(entry->value) != value) {
                differs(site, value, GET(entry->value));
                if (action == PUT) given = GET(entry->value);
            }
        }
    }
    SET(site->digest, GET(site->digest) + mix(key, given));
    if (!(count & (count < 1 << 20 ? 0x7ff : 0xffff))) checkpoint(site, count);
    return given;
}

/* Gives the value to go on with. `inputs` is a hash of all that the value is made from, 0 for a
   constant, or all ones where that is not known, so that events are matched in turn. */
word isoarch_probe(word id, word inputs, word value) { return probe(site_of(id, NULL), inputs, value); }

/* The rest take a site as its id, in eight bytes from the lowest, and then its line of the listing. */
static struct site *described(const char *site) {
    word id;
    memcpy(&id, site, sizeof id);
    return site_of(le64toh(id), site + sizeof id);
}

word isoarch_mix(word a, word b) { return mix(mix(a, 1), b); }
word isoarch_constant(const char *site, word value) { return probe(described(site), 0, value); }
word isoarch_in_turn(const char *site, word value) { return probe(described(site), IN_TURN, value); }
word isoarch_computed(const char *site, word value, word a, word b) {
    return probe(described(site), isoarch_mix(a, b), value);
}

/* A hash of a C string, or of a std::string, which starts with its characters and their number. */
word isoarch_text(const void *given, word is_an_object) {
    const struct { const char *start; size_t size; } *object = given;
    if (!started) start();
    if (!header || !given) return 0;
    const char *text = is_an_object ? object->start : given;
    word hash = 1;
    for (size_t at = 0, size = is_an_object ? object->size : strlen(text); at < size; at++)
        hash = mix(hash, (unsigned char)text[at]);
    return hash;
}

/* For a line whose cure can be computed beside it. */
word isoarch_choose(const char *text, word own, word cured) {
    struct site *site = described(text);
    if (!site || own == cured) return own;
    differs(site, own, cured);
    return GET(site->action) == PUT ? cured : own;
}

/* For a line that was cured as it was compiled: `change` is what the cure took from `value`. */
word isoarch_note(const char *text, word change, word value) {
    struct site *site = described(text);
    if (site && change << 1) differs(site, change, value);
    return 0;
}

/* A number's bytes as they lie in memory, the first being the lowest. Its own inverse. */
static word as_bytes(word value, word size) {
    return __BYTE_ORDER == __LITTLE_ENDIAN ? value : __builtin_bswap64(value) >> (64 - 8 * size);
}

word isoarch_from_bytes(const char *site, word value, word size) {
    return probe(described(site), isoarch_mix(as_bytes(value, size), 0), value);
}

word isoarch_to_bytes(const char *site, word value, word size) {
    return as_bytes(probe(described(site), isoarch_mix(value, 0), as_bytes(value, size)), size);
}

/* Each element of a range, from `from` into `to`. Elements of size 0 are a structure's bytes. */
static void each(const char *site, const char *from, char *to, word bytes, word size, int loads) {
    word step = size ? size : 1;
    for (word at = 0; at + step <= bytes; at += step) {
        word value = 0;
        memcpy(&value, from + at, step);
        value = as_bytes(le64toh(value), step);
        word given = !size ? isoarch_in_turn(site, value)
                           : (loads ? isoarch_from_bytes : isoarch_to_bytes)(site, value, size);
        word stored = htole64(as_bytes(given, step));
        if (given != value) memcpy(to + at, &stored, step);
    }
}

word isoarch_filled(const char *site, char *to, word bytes, word size, word loads) {
    if (described(site) && to) each(site, to, to, bytes, size, loads);
    return 0;
}

/* What to pass in place of `from`, which may be read-only. */
const char *isoarch_lent(const char *text, const char *from, word bytes, word size) {
    static __thread char *copies[8];
    static __thread unsigned next;
    struct site *site = described(text);
    if (!site || !from) return from;
    char *copy = (char *)from;
    if (GET(site->action) == PUT) {
        next = (next + 1) % 8;
        if (!(copy = realloc(copies[next], bytes + 1))) return from;
        copies[next] = memcpy(copy, from, bytes);
    }
    each(text, from, copy, bytes, size, 0);
    return memcmp(copy, from, bytes) ? copy : from;
}

/* Matches pointers in turn by the block that each points into, which arena.c can name. */
const void *isoarch_object(const char *text, const void *pointer) {
    extern void *dlsym(void *, const char *) __attribute__((weak));
    static word (*name_of)(const void *);
    static const void *(*named)(word);
    struct site *site = described(text);
    if (site && !named && dlsym)
        name_of = dlsym(NULL, "isoarch_name_of_block"), named = dlsym(NULL, "isoarch_block_named");
    if (!site || !named) return pointer;
    word own = name_of(pointer), given = probe(site, IN_TURN, own);
    return given == own ? pointer : !given ? NULL : named(given) ?: pointer;
}
