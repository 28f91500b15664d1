/* Replaces the system's entropy with a seeded stream, so that unseeded generators repeat. */
#include "callers.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

enum { DEVICE_BYTES = 1 << 20 };

static uint64_t position;

void isoarch_restart_entropy(int key) { position = mix(key); }

ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    int answer = caller_of("random");
    uint64_t state = mix((answer == HELD ? 0 : setting("ISOARCH_ENTROPY")) + 1), first = 0;
    /* Rust asks for its HashMap's keys in this way (4 is GRND_INSECURE). They are a hash seed. */
    if (size == 16 && flags == 4) state = mix(~setting("ISOARCH_HASH_SEED"));
    else state ^= mix(__atomic_add_fetch(&position, 1, __ATOMIC_RELAXED));
    for (size_t i = 0; i < size; i++) ((unsigned char *)buffer)[i] = draw(&state);
    for (size_t i = 0; i < size && i < 4; i++) first = first << 8 | ((unsigned char *)buffer)[i];
    if (answer) gave_number(first);
    return size;
}

int getentropy(void *buffer, size_t size) { return getrandom(buffer, size, 0), 0; }

void arc4random_buf(void *buffer, size_t size) { getrandom(buffer, size, 0); }

uint32_t arc4random(void) {
    uint32_t value;
    return getrandom(&value, sizeof value, 0), value;
}

/* libstdc++'s std::random_device, which would ask the processor. */
unsigned _ZNSt13random_device9_M_getvalEv(void *device) { return arc4random(); }

/* A file that stands for the random device, or -1 if `path` is something else. */
static int device(const char *path) {
    if (!path || (strcmp(path, "/dev/urandom") && strcmp(path, "/dev/random"))) return -1;
    int file = memfd_create("entropy", 0);
    if (file < 0 || ftruncate(file, DEVICE_BYTES)) return -1;
    void *bytes = mmap(NULL, DEVICE_BYTES, PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) return close(file), -1;
    getrandom(bytes, DEVICE_BYTES, 0);
    munmap(bytes, DEVICE_BYTES);
    return file;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    int file = device(path);
    return file < 0 ? NEXT(open64)(path, flags, mode) : file;
}

FILE *fopen(const char *path, const char *mode) {
    int file = device(path);
    return file < 0 ? NEXT(fopen64)(path, mode) : fdopen(file, mode);
}

int open64(const char *, int, ...) __attribute__((alias("open")));
FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));
