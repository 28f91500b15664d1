#include <stdio.h>

static unsigned rotate(unsigned x, int by) { return x << by | x >> (32 - by); }

int main(int count, char **words) {
    unsigned seed = rotate(7, count - 1);
    struct { int tag; double weight; } record;
    printf("%u\n", seed * (unsigned)sizeof record); // here
}
