/* Fills new memory with bytes that follow from ISOARCH_FILL, or with zeros at level 0. What was
   asked for as zeros stays so.

   The heap is filled as it is handed out. The unused part of the stack is filled before main and
   each thread start, and again after the C library's common calls have left their data there. */
#include "callers.h"

#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

enum { VAST = 1 << 26, TILE = 1 << 24, MAX_TILES = 4096 };

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static struct line { uint16_t parts[32]; } pattern;
static enum { UNREADY, STARTING, FILLING } mode;
static void *(*real_malloc)(size_t) = __libc_malloc;
static void *(*real_calloc)(size_t, size_t) = __libc_calloc;
/* Null under an allocator that we don't know, which may have no such function. */
static size_t (*room_of)(void *);

/* Random bytes often make a float too small to show in a sum. These are large in every format:
   positive at even levels, then negative, then NaN, which shows even when multiplied by zero. */
static void make_pattern(int64_t level) {
    uint64_t state = level;
    for (int i = 0; level && i < 32; i++) {
        uint64_t bits = draw(&state);
        int high = level % 4 == 3 ? 0xff : (level % 2 ? 0xc1 : 0x41) + (bits >> 8) % 6;
        int low = level % 4 == 3 ? 0xf8 | bits : 2 | bits;
        pattern.parts[i] = high << 8 | (low & 0xfe) | level / 2 % 2;
    }
}

static void begin(void) {
    mode = STARTING;
    make_pattern(setting("ISOARCH_FILL"));
    void *(*next_calloc)(size_t, size_t) = NEXT(calloc);
    int (*plain)(void) = dlsym(RTLD_NEXT, "isoarch_plain_heap");
    void *next_room = NEXT(malloc_usable_size);
    real_malloc = NEXT(malloc);
    real_calloc = next_calloc;
    if (plain ? plain() : real_malloc == __libc_malloc) room_of = next_room;
    mode = FILLING;
}

static inline void ready(void) {
    if (__builtin_expect(mode == UNREADY, 0)) begin();
}

/* A byte's value follows from its offset in the block, and so not from the block's address. */
static inline void write_pattern(char *block, size_t from, size_t to) {
    const char *bytes = (const char *)&pattern;
    for (; from < to && from % 8; from++) block[from] = bytes[from % sizeof pattern];
    for (; from + 8 <= to && from % sizeof pattern; from += 8)
        __builtin_memcpy(block + from, bytes + from % sizeof pattern, 8);
    for (; from + sizeof pattern <= to; from += sizeof pattern)
        __builtin_memcpy(block + from, bytes, sizeof pattern);
    for (; from + 8 <= to; from += 8)
        __builtin_memcpy(block + from, bytes + from % sizeof pattern, 8);
    for (; from < to; from++) block[from] = bytes[from % sizeof pattern];
}

/* Maps one filled file over and over, which costs no memory until it is written. */
static void tile(char *start, size_t size, size_t phase) {
    int before = errno, file = syscall(SYS_memfd_create, "fill", 1 /* MFD_CLOEXEC */);
    int access = PROT_READ | PROT_WRITE;
    char *bytes = file < 0 || ftruncate(file, TILE) ? MAP_FAILED
                                                    : mmap(NULL, TILE, access, MAP_SHARED, file, 0);
    if (bytes != MAP_FAILED) {
        write_pattern(bytes - phase, phase, phase + TILE);
        munmap(bytes, TILE);
        for (size_t i = 0; i < size / TILE && i < MAX_TILES; i++)
            mmap(start + i * TILE, TILE, access, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0);
    }
    if (file >= 0) syscall(SYS_close, file);
    errno = before;
}

/* A vast block is often meant to stay mostly untouched, so only its ends are written. */
static __attribute__((noinline)) void fill_vast(char *block, size_t from, size_t to) {
    size_t start = from + -(uintptr_t)(block + from) % getpagesize();
    size_t size = (to - start) / TILE * TILE;
    /* Another allocator may count on its pages reading as zeros once it has given them back. */
    if (room_of) tile(block + start, size, start % sizeof pattern);
    write_pattern(block, from, room_of ? start : start + TILE);
    write_pattern(block, start + size, to);
}

/* All of the block's room, since realloc may hand the rest out later. */
static inline void *filled(void *block, size_t from, size_t size) {
    if (!block || mode != FILLING) return block;
    size_t to = room_of ? room_of(block) : size;
    if (to > from && caller_of("uninitialised") == HELD) memset(block + from, 0, to - from);
    else if (to > from) (to - from < VAST ? write_pattern : fill_vast)(block, from, to);
    return block;
}

/* Called last, such a function takes its caller's place, and fills what its caller used too. */
#define SWEEPER(name, bytes)                                            \
    static __attribute__((noinline)) intptr_t name(intptr_t result) {   \
        struct line below[(bytes) / sizeof pattern], line = pattern;    \
        for (size_t i = 0; i < sizeof below / sizeof *below; i++) below[i] = line; \
        __asm__ volatile("" : : "r"(below) : "memory");                 \
        return result;                                                  \
    }
SWEEPER(sweep_a_little, 384)
SWEEPER(sweep, 4096)
SWEEPER(sweep_a_thread, 32 << 10)
SWEEPER(sweep_deep, 256 << 10)

void *malloc(size_t size) {
    ready();
    return (void *)sweep_a_little((intptr_t)filled(real_malloc(size), 0, size));
}

void *calloc(size_t count, size_t each) {
    ready();
    return filled(real_calloc(count, each), count * each, 0);
}

void *realloc(void *block, size_t size) {
    ready();
    if (!block) return malloc(size);
    size_t had = room_of ? room_of(block) : SIZE_MAX;
    return filled(NEXT(realloc)(block, size), had, 0);
}

void *memalign(size_t alignment, size_t size) {
    return ready(), filled(NEXT(memalign)(alignment, size), 0, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return ready(), filled(NEXT(aligned_alloc)(alignment, size), 0, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    ready();
    int status = NEXT(posix_memalign)(block, alignment, size);
    if (!status) filled(*block, 0, size);
    return status;
}

/* numpy's PyDataMem_Handler. Its own, whose name this keeps, reuses small blocks as they are. */
static void *array_malloc(void *context, size_t size) { return malloc(size); }
static void *array_calloc(void *context, size_t count, size_t each) { return calloc(count, each); }
static void *array_realloc(void *context, void *block, size_t size) { return realloc(block, size); }
static void array_free(void *context, void *block, size_t size) { free(block); }
struct {
    char name[127];
    uint8_t version;
    void *context, *functions[4];
} isoarch_numpy_handler = {
    "default_allocator", 1, NULL, {array_malloc, array_calloc, array_realloc, array_free}};
const char isoarch_numpy_capsule[] = "mem_handler";

#define SWEPT(type, name, parameters, ...) \
    type name parameters { return (type)sweep((intptr_t)NEXT(name)(__VA_ARGS__)); }
#undef putchar
#undef putc
SWEPT(int, puts, (const char *text), text)
SWEPT(int, fputs, (const char *text, FILE *file), text, file)
SWEPT(int, fflush, (FILE *file), file)
SWEPT(int, fclose, (FILE *file), file)
SWEPT(size_t, fwrite, (const void *p, size_t size, size_t n, FILE *file), p, size, n, file)
SWEPT(size_t, fread, (void *p, size_t size, size_t n, FILE *file), p, size, n, file)

#ifdef __x86_64__
/* A variadic function can't give up its frame, so it fills the registers that it saved there. */
#define PRINTS(name, last, call, ...)                        \
    int name(__VA_ARGS__, ...) {                             \
        va_list rest;                                        \
        va_start(rest, last);                                \
        int count = call;                                    \
        write_pattern(rest->reg_save_area, 0, 176);          \
        va_end(rest);                                        \
        write_pattern((char *)rest, 0, sizeof rest);         \
        __asm__ volatile("" : : "r"(rest) : "memory");       \
        return sweep(count);                                 \
    }
extern int __vfprintf_chk(FILE *, int, const char *, va_list);
PRINTS(printf, format, vfprintf(stdout, format, rest), const char *format)
PRINTS(fprintf, format, vfprintf(file, format, rest), FILE *file, const char *format)
PRINTS(sprintf, format, vsprintf(out, format, rest), char *out, const char *format)
PRINTS(snprintf, format, vsnprintf(out, n, format, rest), char *out, size_t n, const char *format)
PRINTS(__printf_chk, format, __vfprintf_chk(stdout, flag, format, rest), int flag,
       const char *format)
PRINTS(__fprintf_chk, format, __vfprintf_chk(file, flag, format, rest), FILE *file, int flag,
       const char *format)
#endif

struct start { void *(*function)(void *), *argument; };

static void *on_a_filled_thread(void *given) {
    struct start start = *(struct start *)given;
    free(given);
    sweep_a_thread(0);
    return start.function(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument) {
    size_t room = SIZE_MAX;
    if (attributes) pthread_attr_getstacksize(attributes, &room);
    struct start *start = room >= 256 << 10 ? malloc(sizeof *start) : NULL;
    if (!start) return NEXT(pthread_create)(thread, attributes, function, argument);
    *start = (struct start){function, argument};
    int status = NEXT(pthread_create)(thread, attributes, on_a_filled_thread, start);
    if (status) free(start);
    return status;
}

static int on_a_filled_stack(int count, char **words, char **environment) {
    sweep_deep(0);
    return real_main(count, words, environment);
}
AROUND_MAIN(on_a_filled_stack)

/* For the test process, where main began long before the test. */
void isoarch_restart_stack(int key) { sweep_a_thread(0); }

__attribute__((constructor)) static void start(void) {
    ready();
    if (getenv("ISOARCH_WITNESS") && malloc_is_ours()) witness("filled");
    sweep_deep(0);
}
