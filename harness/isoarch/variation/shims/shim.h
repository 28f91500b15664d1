/* What the preloaded libraries share. They use little of the C library, since they run before it
   is ready, and in programs that were built against another version of it. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The definition that ours hides. */
#define NEXT(name)                                                        \
    ({                                                                    \
        static __typeof__(name) *next_;                                   \
        if (!next_) next_ = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);  \
        next_;                                                            \
    })

/* A variable's value as a whole number, or 0. */
static inline int64_t setting(const char *name) {
    const char *text = getenv(name);
    if (!text) return 0;
    int negative = *text == '-';
    int64_t value = 0;
    for (text += negative; *text >= '0' && *text <= '9'; text++) value = value * 10 + (*text - '0');
    return negative ? -value : value;
}

/* The finalizer of SplitMix64. */
static inline uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

static inline uint64_t draw(uint64_t *state) { return mix(*state += 0x9e3779b97f4a7c15u); }

static inline void lock(char *flag) {
    while (__atomic_test_and_set(flag, __ATOMIC_ACQUIRE)) {}
}

static inline void unlock(char *flag) { __atomic_clear(flag, __ATOMIC_RELEASE); }

/* An emulated program also starts the host's programs, which can't load us and would say so.
   qemu puts the variable back for each program of the target. */
__attribute__((constructor)) static void hide_from_the_host(void) {
    const char *given = getenv("QEMU_SET_ENV");
    if (given && strstr(given, "LD_PRELOAD=")) unsetenv("LD_PRELOAD");
}
