/* How a library that varies a factor asks callers.c, if that is loaded, whom to vary it for. */
#pragma once
#include "shim.h"

/* The answer: the search is for another factor, or this caller is varied, or is held still. */
enum { UNASKED, VARIED, HELD };

int isoarch_caller(const char *factor) __attribute__((weak));
/* What the call that was last asked about gave. The first few of each caller's are logged. */
void isoarch_gave(const char *text) __attribute__((weak));

static inline int caller_of(const char *factor) {
    return isoarch_caller ? isoarch_caller(factor) : UNASKED;
}

/* Writes `digits` of them, and a zero. */
static inline char *hex(char *out, uint64_t number, int digits) {
    while (digits--) *out++ = "0123456789abcdef"[number >> 4 * digits & 15];
    return *out = 0, out;
}

static inline uint64_t from_hex(const char *text, int digits) {
    uint64_t number = 0;
    for (; digits--; text++) number = number << 4 | (*text > '9' ? *text - 'a' + 10 : *text - '0');
    return number;
}

/* Not inlined, so that no caller's frame is larger for it. */
static __attribute__((noinline, unused)) void gave_number(uint64_t number) {
    char text[17];
    hex(text, number, 16);
    isoarch_gave(text);
}
