#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    float *volatile other = calloc(100, sizeof(float));
    float *samples = calloc(100, sizeof(float));  // here
    int peeled = 0;
    while ((uintptr_t)(samples + peeled) % 64) peeled++;  // used
    printf("%d %g\n", peeled, other[0]);
}
