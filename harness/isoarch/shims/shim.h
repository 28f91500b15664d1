/* What the preloaded libraries share. They use little of the C library, since they run before it
   is ready, and in programs that were built against another version of it. */
#pragma once
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE

/* On 32 bits, a function may have a twin for large files, and another for 64-bit times. A file that
   defines TWIN as one of these gets that twin's name and types from the headers. */
#define LARGE_FILES 1
#define LONG_TIMES 2
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#if TWIN >= LARGE_FILES
#define _FILE_OFFSET_BITS 64
#endif
#if TWIN == LONG_TIMES
#define _TIME_BITS 64
#endif

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* One thing for a library and all its twins. */
#define SHARED __attribute__((weak, visibility("hidden")))

#if TWIN
#define SYMBOL(name) ({ Dl_info in_; dladdr(name, &in_), in_.dli_sname; })
#else
#define SYMBOL(name) #name
#endif

/* The definition that ours hides. */
#define NEXT(name)                                                        \
    ({                                                                    \
        static __typeof__(name) *next_;                                   \
        if (!next_) next_ = (__typeof__(name) *)dlsym(RTLD_NEXT, SYMBOL(name)); \
        next_;                                                            \
    })

/* The same for a condition variable. Before glibc 2.36, dlsym finds an obsolete version. */
#define NEXT_CURRENT(name)                                                          \
    ({                                                                              \
        static __typeof__(name) *current_;                                          \
        Dl_info in_;                                                                \
        if (!current_) {                                                            \
            int ours_ = dladdr(NEXT(name), &in_) && strstr(in_.dli_fname, "/isoarch-"); \
            current_ = (ours_ ? NULL : dlvsym(RTLD_NEXT, SYMBOL(name), "GLIBC_2.3.2")) ?: NEXT(name); \
        }                                                                           \
        current_;                                                                   \
    })

/* Has the program start in `wrapper`, which is to call `real_main`. POWER starts otherwise. */
typedef int Main(int, char **, char **);
static Main *real_main;
#ifdef __powerpc__
#define AROUND_MAIN(wrapper)
#else
#define AROUND_MAIN(wrapper)                                                                  \
    int __libc_start_main(Main *main, int count, char **words, void *init, void *fini,        \
                          void *loader_fini, void *stack) {                                   \
        real_main = main;                                                                     \
        return NEXT(__libc_start_main)(wrapper, count, words, init, fini, loader_fini, stack); \
    }
#endif

/* Calls main with the stack `offset` bytes past a fixed place in 64. */
static inline int main_at(size_t offset, int count, char **words, char **environment) {
    void *gap = __builtin_alloca((uintptr_t)__builtin_frame_address(0) % 4096 + 64 - offset);
    int status = real_main(count, words, environment);
    __asm__ volatile("" : : "r"(gap) : "memory");
    return status;
}

/* Tells the session that something happened in a program, by a file in a folder that it named. */
static inline void witness(const char *event) {
    const char *folder = getenv("ISOARCH_WITNESS");
    if (!folder) return;
    int before = errno;
    char path[strlen(folder) + strlen(event) + 2];
    strcat(strcat(strcpy(path, folder), "/"), event);
    int file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0) syscall(SYS_close, file);
    errno = before;
}

/* False in a program that has an allocator of its own built in, and so never calls ours. */
static inline int malloc_is_ours(void) {
    Dl_info in;
    ElfW(Sym) *symbol;
    if (!dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &in, (void **)&symbol, RTLD_DL_SYMENT)) return 0;
    /* A program that takes the address of malloc has a stub for it, which defines nothing. */
    return strstr(in.dli_fname, "/isoarch-") || !symbol || symbol->st_shndx == SHN_UNDEF;
}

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

static inline void *must(void *block) {
    if (!block) abort();
    return block;
}

static inline void lock(char *flag) {
    while (__atomic_test_and_set(flag, __ATOMIC_ACQUIRE)) sched_yield();
}

static inline void unlock(char *flag) { __atomic_clear(flag, __ATOMIC_RELEASE); }
