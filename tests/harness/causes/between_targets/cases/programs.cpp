#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#define ARCH "x86"
#else
#define ARCH "other"
#endif

static int count;

static int emit(const char *operation) {
    printf("  %%v%d : Tensor = aten::%s(%%x)\n", ++count, operation);
    return count;
}

static int add(int a, int b) {
    printf("  %%v%d : Tensor = aten::add(%%v%d, %%v%d)\n", ++count, a, b);
    return count;
}

static int next() { return ++count * 7; }
static int subtract(int a, int b) { return a - b; }

int main(int, char **argv) {
    auto is = [&](const char *name) { return !strcmp(argv[1], name); };
    volatile double a = 1 + 0x1p-30, b = 1 - 0x1p-30, huge = 1e20, zero = 0;
    if (is("graph")) {
        puts("graph(%x : Tensor):");
        printf("  return (%%v%d)\n", add(emit("neg"), emit("exp")));
    }
    if (is("difference")) printf("%d", subtract(next(), next()));
    if (is("fma")) printf("%a", a * b - 1);
    if (is("char")) {
        char c = -1;
        printf("%d", c);
    }
    if (is("char-hash")) {
        unsigned hash = 0;
        for (const char *c = "\xe9t\xe9"; *c; c++) hash = 31 * hash + *c;
        printf("%u", hash);
    }
    if (is("long-double")) printf("%a", (double)((long double)a + 0x1p-80L - a));
    if (is("cast")) printf("%d", (int)huge);
    volatile int wide = 40, most = 2147483647;
    if (is("shift")) printf("%d", 123456 >> wide);
    if (is("harmless-overflow")) printf("%d %d", most + 1, (int)strlen(ARCH));
    double bit = strlen(ARCH) > 3 ? 0x1p-52 : 0;
    if (is("plain-last-bit")) printf("%a", a + bit);
    if (is("maths-last-bit")) printf("%a", __builtin_exp(zero) + bit);
    if (is("nan")) printf("%f", zero / zero);
}
