/* A frame on the stack takes a fast path, with a reciprocal, only if it is 32-byte aligned. */
#include <stdint.h>
#include <stdio.h>

__attribute__((noinline)) static void normalise(float *samples, int n, float peak) {
    if ((uintptr_t)samples % 32 == 0) {
        float inverse = 1 / peak;
        for (int i = 0; i < n; i++) samples[i] *= inverse;
    } else {
        for (int i = 0; i < n; i++) samples[i] /= peak;
    }
}

int main(void) {
    float frame[24];
    for (int i = 0; i < 24; i++) frame[i] = 0.37f * (i + 1);
    normalise(frame, 24, frame[23]);
    for (int i = 0; i < 24; i++) printf("%.9g\n", frame[i]);
    return 0;
}
