// One function leaves pointers on the stack, and the next prints what it never set. No call of the
// C library comes between them, so no fill can.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void remember(void *node) {
    void *volatile seen[32];
    for (int i = 0; i < 32; i++) seen[i] = node;
}

__attribute__((noinline)) static long total(void) {
    volatile long counts[32];
    return counts[10] + counts[20];
}

int main(void) {
    remember(malloc(4));
    printf("%ld", total());
}
