/* An allocator whose addresses follow from a seed and from what the current test has allocated,
   and not from what the process did before. That lets an experiment hold addresses still, or move
   one thing about them:

   ISOARCH_HEAP       the order of the blocks. Each size has slabs of its own, at seeded places.
   ISOARCH_ALIGNMENT  how far past a vector's boundary the stack lies, and each longer block.
   ISOARCH_DELAY      if set, a freed block waits a while before it is used again.

   To hold the order still for some callers, each block has a twin in the heap of seed 0. The caller
   is given one of the two, so either lies just where it would if all blocks came from its heap. */
#include "callers.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

enum { STEP = 16, SMALL = 64, CLASSES = SMALL + 6, SLAB = 1 << 18 };
enum { BATCH = 64, VECTOR = 64, WAITING = 256, RECENT = 2, CHOICES = 16, MAX_NAMED = 1 << 20 };
#if __SIZEOF_POINTER__ == 4
enum { PLACES = 1 << 12, MAX_SLABS = 1 << 11 };
#define FLOOR ((uintptr_t)0x90000000)
#else
enum { PLACES = 1 << 18, MAX_SLABS = 1 << 14 };
#define FLOOR ((uintptr_t)1 << 37)
#endif

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static struct class {
    uint64_t state;
    char *next, *end;
    void *freed, *batch[BATCH], *waiting[WAITING];
    unsigned left, waited, made, recent;
} classes[2 * CLASSES];
static struct place { uint16_t class_plus_one, era; } places[PLACES];
/* It stands before a block that is too large for a slab, and lies in one of the C library's. */
struct header { void *real; size_t room; uint64_t seal; };
static enum { UNREADY, STARTING, PASSING, SERVING } mode;
static uint64_t seed;
/* For each slab, a word for each step: its slot's twin or, with ISOARCH_NAMED_BLOCKS, its name. */
static union note { void *twin; uint64_t name; } *notes[PLACES];
static char **named[CLASSES];
static size_t offset;
static uint16_t era;
static int slabs, delay, naming;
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

static int class_at(struct place *place) { return (place->class_plus_one - 1) % CLASSES; }

static union note *note_of(const void *at) {
    return &notes[((uintptr_t)at - FLOOR) / SLAB][(uintptr_t)at % SLAB / STEP];
}

static void **twin_of(void *slot) { return &note_of(slot)->twin; }

static void *untouched(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* A name is a size in steps, a count of the blocks of that size so far, and 16 bits of an offset. */
static void name(int class, char *block) {
    uint64_t count = ++classes[class].made, steps = size_of(class) / STEP;
    named[class] = named[class] ?: untouched(MAX_NAMED * sizeof block);
    if (count < MAX_NAMED) named[class][count] = block;
    for (size_t i = 0; i < steps; i++)
        note_of(block)[i].name = count < MAX_NAMED ? steps << 40 | count << 16 | i * STEP : 0;
}

/* 1 for a pointer that is not into a slab. */
uint64_t isoarch_name_of_block(void *at) {
    uint64_t name = naming && place_of(at) ? note_of(at)->name : 0;
    return name ? name + (uintptr_t)at % STEP : at != NULL;
}

/* Null if there is no such block yet. */
void *isoarch_block_named(uint64_t name) {
    size_t class = class_of((name >> 40) * STEP), count = name >> 16 & (MAX_NAMED - 1);
    return count && count <= classes[class].made ? named[class][count] + (name & 0xffff) : NULL;
}

/* Before a block of the C library's stands its size, which never has the top bit. */
static uint64_t seal_of(void *block) { return mix((uintptr_t)block) | (uint64_t)1 << 63; }

static struct header *header_of(void *block) {
    struct header *header = (struct header *)block - 1;
    return mode == SERVING && block && header->seal == seal_of(block) ? header : NULL;
}

static void hold(void) { lock(&busy); }
static void release(void) { unlock(&busy); }

/* Start afresh, at addresses that follow from `key`. Once room is short, carry on as before. */
void isoarch_restart_heap(int key) {
    hold();
    if (slabs < MAX_SLABS / 2) {
        era++;
        memset(classes, 0, sizeof classes);
        for (int i = 0; i < 2 * CLASSES; i++)
            classes[i].state = mix(mix((i < CLASSES ? seed : mix(1)) + key) + i % CLASSES);
    }
    release();
}

static int serving(void) {
    if (mode == UNREADY) {
        mode = STARTING;
        seed = mix(setting("ISOARCH_HEAP") + 1);
        int64_t level = setting("ISOARCH_ALIGNMENT");
        offset = level ? (1 + level % 3) * STEP : 0;
        delay = setting("ISOARCH_DELAY") != 0;
        naming = setting("ISOARCH_NAMED_BLOCKS");
        isoarch_restart_heap(0);
        real_free = NEXT(free);
        mode = NEXT(malloc) == __libc_malloc ? SERVING : PASSING;
    }
    return mode == SERVING;
}

int isoarch_plain_heap(void) { return serving(); }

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
            if (isoarch_caller || naming) notes[index] = untouched(SLAB / STEP * sizeof **notes);
            class->next = got, class->end = got + SLAB, slabs++;
            return 1;
        }
        if (got != MAP_FAILED) munmap(got, SLAB);
    }
    return 0;
}

/* The last two that were freed come back first, as from any allocator. The others come in a seeded
   order: a dead set frees its members in the order of their addresses, and the next set would
   inherit that order in every heap. */
static void *reuse(struct class *class) {
    void **link = &class->freed;
    if (!class->recent && class < classes + CLASSES && seed != mix(1)) {
        int count = 0;
        for (void **next = link; *next && count < CHOICES; next = *next) count++;
        for (int skip = draw(&class->state) % count; skip; skip--) link = *link;
    }
    void *slot = *link;
    *link = *(void **)slot;
    class->recent -= class->recent > 0;
    return slot;
}

/* A slot for more than a vector starts on a boundary, and has room for any offset. So the order
   moves no block's alignment, and the alignment moves no block past another. */
static void *take(struct class *class, size_t size) {
    if (class->freed) return reuse(class);
    size_t step = size > VECTOR ? VECTOR : STEP;
    if (size > VECTOR) size = (size + 2 * VECTOR - STEP - 1) / VECTOR * VECTOR;
    if (!class->left) {
        if ((size_t)(class->end - class->next) < size + step && !add_slab(class)) return NULL;
        while (class->left < BATCH && (size_t)(class->end - class->next) >= size + step) {
            class->batch[class->left++] = class->next;
            class->next += size + draw(&class->state) % 2 * step;
        }
    }
    void **chosen = &class->batch[draw(&class->state) % class->left];
    void *slot = *chosen;
    *chosen = class->batch[--class->left];
    return slot;
}

static void *allocate_large(size_t size, size_t shift, int zeroed) {
    size_t whole = size + 3 * VECTOR;
    if (whole < size) return errno = ENOMEM, NULL;
    char *real = zeroed ? __libc_calloc(whole, 1) : __libc_malloc(whole);
    if (!real) return NULL;
    char *block = real + VECTOR + -(uintptr_t)real % VECTOR + shift;
    ((struct header *)block)[-1] = (struct header){real, size, seal_of(block)};
    return block;
}

/* `alignment` is a power of two, up to a vector. */
static void *allocate(size_t size, size_t alignment, int zeroed) {
    int class = class_of(alignment > STEP && size <= VECTOR ? VECTOR + 1 : size);
    int ordering = caller_of("address-order"), aligning = caller_of("alignment");
    size_t shift = aligning == HELD ? 0 : offset & -alignment;
    char *slot = NULL, *twin;
    if (class < CLASSES) {
        hold();
        slot = take(&classes[class], size_of(class));
        if (naming && slot) name(class, slot);
        if (ordering && seed != mix(1) && slot && (twin = take(&classes[CLASSES + class], size_of(class)))) {
            *twin_of(slot) = twin, *twin_of(twin) = slot;
            if (ordering == HELD) slot = twin;
        }
        release();
    }
    char *block = !slot ? allocate_large(size, shift, zeroed) : slot + (size_of(class) > VECTOR) * shift;
    if (ordering || aligning) gave_number((uintptr_t)block);
    return zeroed && slot ? memset(block, 0, size) : block;
}

void *malloc(size_t size) {
    if (serving()) return allocate(size, STEP, 0);
    return (mode == STARTING ? __libc_malloc : NEXT(malloc))(size);
}

void *calloc(size_t count, size_t each) {
    size_t size;
    if (serving() && !__builtin_mul_overflow(count, each, &size)) return allocate(size, STEP, 1);
    return (mode == STARTING ? __libc_calloc : NEXT(calloc))(count, each);
}

static int serves(size_t alignment) {
    return serving() && alignment >= 8 && alignment <= VECTOR && !(alignment & (alignment - 1));
}

void *memalign(size_t alignment, size_t size) {
    return serves(alignment) ? allocate(size, alignment, 0) : NEXT(memalign)(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return serves(alignment) ? allocate(size, alignment, 0) : NEXT(aligned_alloc)(alignment, size);
}

int posix_memalign(void **out, size_t alignment, size_t size) {
    if (!serves(alignment)) return NEXT(posix_memalign)(out, alignment, size);
    void *block = allocate(size, alignment, 0);
    return block ? (*out = block, 0) : ENOMEM;
}

static void recycle(void *slot, int waits) {
    struct class *class = &classes[place_of(slot)->class_plus_one - 1];
    if (waits) slot = __atomic_exchange_n(&class->waiting[class->waited++ % WAITING], slot, 0);
    if (!slot) return;
    *(void **)slot = class->freed, class->freed = slot;
    class->recent += class->recent < RECENT;
}

void free(void *block) {
    struct place *place = place_of(block);
    if (place) {
        int waits = caller_of("address-reuse") != HELD && delay;
        if (size_of(class_at(place)) > VECTOR) block = (void *)((uintptr_t)block & -(uintptr_t)VECTOR);
        hold();
        /* Reusing a block of an earlier era would let that era shape this one. */
        if (place->era == era) {
            void *twin = isoarch_caller ? *twin_of(block) : NULL;
            if (twin) *twin_of(block) = *twin_of(twin) = NULL, recycle(twin, waits);
            recycle(block, waits);
        }
        return release();
    }
    struct header *header = header_of(block);
    if (header) header->seal = 0, block = header->real;
    /* dlsym itself frees, so it can't be asked from here. */
    if (real_free) real_free(block);
}

size_t malloc_usable_size(void *block) {
    struct place *place = place_of(block);
    if (place) return size_of(class_at(place));
    return header_of(block) ? header_of(block)->room : NEXT(malloc_usable_size)(block);
}

void *realloc(void *block, size_t size) {
    if (!block) return malloc(size);
    if (!place_of(block) && !header_of(block)) return NEXT(realloc)(block, size);
    size_t room = malloc_usable_size(block);
    if (size && size <= room) return block;
    /* With room to spare, a large block that grows by little is not copied each time. */
    size_t spared = room + room / 4;
    void *moved = size ? allocate(room > SLAB && spared > size ? spared : size, STEP, 0) : NULL;
    if (moved) memcpy(moved, block, room);
    if (moved || !size) free(block);
    return moved;
}

/* The stack would otherwise move with the length of the environment. */
static int on_an_aligned_stack(int count, char **words, char **environment) {
    return main_at(offset, count, words, environment);
}
AROUND_MAIN(on_an_aligned_stack)
