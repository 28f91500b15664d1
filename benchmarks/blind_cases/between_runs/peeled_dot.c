/* A dot product that peels elements up to a 64-byte boundary, then keeps 16 partial sums. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static float dot(const float *a, const float *b, int n) {
    float head = 0, lanes[16] = {0};
    int i = 0;
    for (; i < n && (uintptr_t)(a + i) % 64; i++) head += a[i] * b[i];
    for (; i + 16 <= n; i += 16)
        for (int lane = 0; lane < 16; lane++) lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < n; i++) head += a[i] * b[i];
    for (int lane = 0; lane < 16; lane++) head += lanes[lane];
    return head;
}

int main(void) {
    enum { N = 1003 };
    float *a = malloc(N * sizeof *a), *b = malloc(N * sizeof *b);
    for (int row = 1; row <= 4; row++) {
        for (int i = 0; i < N; i++) {
            a[i] = (i * 37 % 101 - 50) / 7.0f;
            b[i] = (float)row / (i % 13 + 1);
        }
        printf("%a\n", dot(a, b, N));
    }
    return 0;
}
