/* Hands out the allocator's own blocks in a seeded random order, and at seeded alignments.

   Every pointer is a real one, so free, realloc and the rest need no help from us. */
#include "shim.h"

enum { STEP = 16, CLASSES = 64, POOL = 32, LARGEST = 1 << 17, DECOYS = 4, TRIES = 6 };
enum { VECTOR = 64, LARGEST_ZEROED = 1 << 24 };

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
extern void *__libc_memalign(size_t, size_t);

static enum { UNREADY, STARTING, PASSING, SCATTERING } mode;
static void *(*real_malloc)(size_t) = __libc_malloc;
static void *(*real_calloc)(size_t, size_t) = __libc_calloc;
static void *pools[CLASSES][POOL];
static uint64_t seed;
static int64_t alignment_level;
static THREAD_LOCAL uint64_t state;

static inline uint64_t chance(void) { return mix(seed + (state += 0x9e3779b97f4a7c15u)); }

/* Uneven sizes spread the addresses over a hash table's buckets. */
static inline void *fresh(size_t class, uint64_t bits) {
    return real_malloc(class * STEP + 8 + (bits >> 63) * STEP);
}

__attribute__((constructor)) static void start(void) {
    if (mode != UNREADY) return;
    mode = STARTING;
    void *(*next_calloc)(size_t, size_t) = NEXT(calloc);
    real_malloc = NEXT(malloc);
    real_calloc = next_calloc;
    seed = mix(setting("ISOARCH_HEAP"));
    alignment_level = setting("ISOARCH_ALIGNMENT");
    /* A sanitizer must see the sizes that the program asked for. */
    if (!seed || real_malloc != __libc_malloc) {
        mode = PASSING;
        return;
    }
    /* The classes take turns, so that blocks of different sizes come in any order too. */
    for (int slot = 0; slot < POOL; slot++)
        for (int class = 0; class < CLASSES; class++) pools[class][slot] = fresh(class, chance());
    mode = SCATTERING;
}

static inline int scattering(void) {
    if (__builtin_expect(mode == UNREADY, 0)) start();
    return mode == SCATTERING;
}

static inline int pooled(size_t size) { return size <= (CLASSES - 1) * STEP + 8; }

static inline void *from_pool(size_t size) {
    size_t class = (size + 7) / STEP;
    uint64_t bits = chance();
    void *block = fresh(class, bits), **pool = pools[class];
    /* For a block that may hold a vector, prefer this level's alignment to leaving it to chance. */
    for (int i = 0; size > VECTOR && i < TRIES; i++, bits++)
        if ((uintptr_t)pool[bits % POOL] / STEP % 2 == alignment_level % 2) break;
    return block ? __atomic_exchange_n(&pool[bits % POOL], block, __ATOMIC_ACQ_REL) : NULL;
}

/* Other blocks leave a few holes before them, which later ones may fill. */
#define AFTER_DECOYS(size, call)                                                  \
    ({                                                                            \
        void *decoys[DECOYS];                                                     \
        int holes = scattering() && (size) <= LARGEST ? chance() % DECOYS : 0;    \
        for (int i = 0; i < holes; i++) decoys[i] = real_malloc((size) + 1024);   \
        __auto_type result = call;                                                \
        while (holes) free(decoys[--holes]);                                      \
        result;                                                                   \
    })

/* The allocator would put every large block 16 bytes into a page. One level in two has them on a
   vector's boundary, and the others off it. */
static void *shifted(size_t size) {
    if (alignment_level % 2 == 0) return __libc_memalign(VECTOR >> alignment_level / 2 % 2, size);
    void *block = real_malloc(size), *rejected[TRIES];
    int count = 0;
    while (block && (uintptr_t)block % (2 * STEP) == 0 && size <= LARGEST && count < TRIES) {
        rejected[count++] = block;
        block = real_malloc(size + count * STEP);
    }
    while (count) free(rejected[--count]);
    return block;
}

void *malloc(size_t size) {
    if (!scattering()) return real_malloc(size);
    return pooled(size) ? from_pool(size) : AFTER_DECOYS(size, shifted(size));
}

void *calloc(size_t count, size_t each) {
    size_t size;
    /* Writing the zeros would commit a vast block that is meant to stay untouched. */
    if (!scattering() || __builtin_mul_overflow(count, each, &size) || size > LARGEST_ZEROED ||
        (size > LARGEST && alignment_level % 2))
        return real_calloc(count, each);
    void *block = pooled(size) ? from_pool(size) : AFTER_DECOYS(size, shifted(size));
    return block ? memset(block, 0, size) : NULL;
}

void *aligned_alloc(size_t alignment, size_t size) {
    return AFTER_DECOYS(size, NEXT(aligned_alloc)(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return AFTER_DECOYS(size, NEXT(posix_memalign)(block, alignment, size));
}

static int on_a_shifted_stack(int count, char **words, char **environment) {
    return main_at(alignment_level % 4 * STEP, count, words, environment);
}
AROUND_MAIN(on_a_shifted_stack)

int isoarch_scatters(void) { return scattering(); }

/* The heap under us is the C library's own. */
int isoarch_plain_heap(void) { return scattering() || real_malloc == __libc_malloc; }

__attribute__((constructor)) static void report(void) {
    if (scattering() && malloc_is_ours()) witness("allocator");
}
