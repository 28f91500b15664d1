#include <stdio.h>
#include <string.h>
#include <xmmintrin.h>

float terms[1024];

int main(int count, char **arguments) {
    float result = 0;
    if (!strcmp(arguments[1], "sum")) {
        for (int i = 0; i < 1024; i++) terms[i] = 1.0f / (i + count);
        for (int i = 0; i < 1024; i++) result += terms[i];
    } else {
        /* The hardware gives 12 bits of a reciprocal, and qemu all 24. */
        result = _mm_cvtss_f32(_mm_rcp_ss(_mm_set_ss(count + 1)));
    }
    printf("%a", result);
}
