#include <stdio.h>

int main(void) {
    long digits = 0;
#pragma omp parallel for schedule(static)
    for (int i = 1; i <= 4; i++) {
#pragma omp critical  // here
        digits = digits * 10 + i;
    }
    printf("%ld\n", digits);
}
