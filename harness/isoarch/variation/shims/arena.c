/* An allocator whose addresses follow from a seed and from what the current test has allocated,
   and not from what the process did before. That lets an experiment hold addresses still.

   Each size has slabs of its own, at seeded places in a range that nothing else uses. */
#include "shim.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

enum { STEP = 16, SMALL = 64, CLASSES = SMALL + 6, SLAB = 1 << 18, PLACES = 1 << 18 };
enum { BATCH = 64, MAX_SLABS = 1 << 14 };
#define FLOOR ((uintptr_t)1 << 37)

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static struct class {
    uint64_t state;
    char *next, *end;
    void *freed, *batch[BATCH];
    int left;
} classes[CLASSES];
static struct place { uint16_t class_plus_one, era; } places[PLACES];
static enum { UNREADY, STARTING, PASSING, SERVING } mode;
static uint64_t seed;
static uint16_t era;
static int slabs;
static char busy;
static void (*real_free)(void *);

static size_t size_of(int class) {
    return class < SMALL ? (size_t)(class + 1) * STEP : (size_t)SMALL * STEP << (class + 1 - SMALL);
}

/* CLASSES for a block that is too large. */
static int class_of(size_t size) {
    if (size <= SMALL * STEP) return size ? (size - 1) / STEP : 0;
    int class = SMALL;
    while (class < CLASSES && size_of(class) < size) class++;
    return class;
}

static struct place *place_of(void *block) {
    uintptr_t index = ((uintptr_t)block - FLOOR) / SLAB;
    return index < PLACES && places[index].class_plus_one ? &places[index] : NULL;
}

static void hold(void) { lock(&busy); }
static void release(void) { unlock(&busy); }

/* Start afresh, at addresses that follow from `key`. Once room is short, carry on as before. */
void isoarch_restart_heap(int key) {
    hold();
    if (slabs < MAX_SLABS / 2) {
        era++;
        for (int i = 0; i < CLASSES; i++) classes[i] = (struct class){mix(mix(seed + key) + i)};
    }
    release();
}

static int serving(void) {
    if (mode == UNREADY) {
        mode = STARTING;
        seed = mix(setting("ISOARCH_HEAP") + 1);
        isoarch_restart_heap(0);
        real_free = NEXT(free);
        mode = NEXT(malloc) == __libc_malloc ? SERVING : PASSING;
    }
    return mode == SERVING;
}

__attribute__((constructor)) static void start(void) {
    if (serving()) pthread_atfork(hold, release, release);
}

static int add_slab(struct class *class) {
    for (int tries = 0; tries < 8 && slabs < MAX_SLABS; tries++) {
        size_t index = draw(&class->state) % PLACES;
        if (places[index].class_plus_one) continue;
        char *wanted = (char *)(FLOOR + index * SLAB);
        char *got = mmap(wanted, SLAB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (got == wanted) {
            places[index] = (struct place){class - classes + 1, era};
            class->next = got, class->end = got + SLAB, slabs++;
            return 1;
        }
        if (got != MAP_FAILED) munmap(got, SLAB);
    }
    return 0;
}

static void *take(struct class *class, size_t size) {
    void *block = class->freed;
    if (block) return class->freed = *(void **)block, block;
    if (!class->left) {
        if ((size_t)(class->end - class->next) < size + STEP && !add_slab(class)) return NULL;
        while (class->left < BATCH && (size_t)(class->end - class->next) >= size + STEP) {
            class->batch[class->left++] = class->next;
            class->next += size + draw(&class->state) % 2 * STEP;
        }
    }
    void **chosen = &class->batch[draw(&class->state) % class->left];
    block = *chosen;
    *chosen = class->batch[--class->left];
    return block;
}

static void *allocate(size_t size) {
    int class = class_of(size);
    if (!serving() || class == CLASSES) return NULL;
    hold();
    void *block = take(&classes[class], size_of(class));
    release();
    return block;
}

void *malloc(size_t size) {
    return allocate(size) ?: (mode == STARTING ? __libc_malloc : NEXT(malloc))(size);
}

void *calloc(size_t count, size_t each) {
    size_t size;
    void *block = __builtin_mul_overflow(count, each, &size) ? NULL : allocate(size);
    if (block) return memset(block, 0, size);
    return (mode == STARTING ? __libc_calloc : NEXT(calloc))(count, each);
}

void free(void *block) {
    struct place *place = place_of(block);
    if (!place) {
        /* dlsym itself frees, so it can't be asked from here. */
        if (real_free) real_free(block);
        return;
    }
    hold();
    /* Reusing a block of an earlier era would let that era shape this one. */
    if (place->era == era) {
        struct class *class = &classes[place->class_plus_one - 1];
        *(void **)block = class->freed;
        class->freed = block;
    }
    release();
}

size_t malloc_usable_size(void *block) {
    struct place *place = place_of(block);
    return place ? size_of(place->class_plus_one - 1) : NEXT(malloc_usable_size)(block);
}

void *realloc(void *block, size_t size) {
    if (!block) return malloc(size);
    if (!place_of(block)) return NEXT(realloc)(block, size);
    size_t room = malloc_usable_size(block);
    if (size && size <= room) return block;
    void *moved = size ? malloc(size) : NULL;
    if (moved) memcpy(moved, block, room);
    if (moved || !size) free(block);
    return moved;
}
