#include <stdio.h>
#include <stdlib.h>

static void *xmalloc(size_t size) { return malloc(size); }

int main(int count, char **words) {
    volatile int *set = xmalloc(64);
    volatile int *unset = xmalloc(64);  // here
    for (int i = 0; i < 16; i++) set[i] = i;
    int known = set[3];
    int unknown = unset[3];  // used
    printf("%d %d\n", known, unknown);
}
