#include <stdio.h>
#include <stdlib.h>

static int wanted(unsigned seed) {
    unsigned long square = (unsigned long)seed * seed; // here
    return 3 + square % 5;
}

int main(int count, char **words) {
    int *cells = malloc(16 * sizeof *cells), total = 0;
    for (int n = 0; n < 4; n++) cells[n] = n + 1;
    for (int n = wanted(100000 * count); n--;) total += cells[n];
    printf("%d\n", total);
}
