/* Hands out the allocator's own blocks in a seeded random order.

   Every pointer is a real one, so free, realloc and the rest need no help from us. */
#include "shim.h"

enum { STEP = 16, CLASSES = 64, POOL = 32, LARGEST = 1 << 17, DECOYS = 4 };

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static enum { UNREADY, STARTING, PASSING, SCATTERING } mode;
static void *(*real_malloc)(size_t) = __libc_malloc;
static void *(*real_calloc)(size_t, size_t) = __libc_calloc;
static void *pools[CLASSES][POOL];
static uint64_t seed;
static __thread uint64_t state __attribute__((tls_model("initial-exec")));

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
    void *block = fresh(class, bits);
    return block ? __atomic_exchange_n(&pools[class][bits % POOL], block, __ATOMIC_ACQ_REL) : NULL;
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

void *malloc(size_t size) {
    if (scattering() && pooled(size)) return from_pool(size);
    return AFTER_DECOYS(size, real_malloc(size));
}

void *calloc(size_t count, size_t each) {
    size_t size;
    if (!scattering() || __builtin_mul_overflow(count, each, &size)) return real_calloc(count, each);
    if (!pooled(size)) return AFTER_DECOYS(size, real_calloc(count, each));
    void *block = from_pool(size);
    return block ? memset(block, 0, size) : NULL;
}

void *aligned_alloc(size_t alignment, size_t size) {
    return AFTER_DECOYS(size, NEXT(aligned_alloc)(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return AFTER_DECOYS(size, NEXT(posix_memalign)(block, alignment, size));
}

int isoarch_scatters(void) { return mode == SCATTERING; }
