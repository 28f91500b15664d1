#include <stdio.h>

int main(void) {
    static float terms[999];
    float sum = 0;
#pragma omp parallel for
    for (int i = 0; i < 999; i++) terms[i] = 1.0f / (i + 1);
#pragma omp parallel for reduction(+ : sum)  // here
    for (int i = 0; i < 999; i++) sum += terms[i];
    printf("%a\n", sum);
}
