/* Converts samples to 32-bit PCM. Full scale is one more than fits. */
#include <stdint.h>
#include <stdio.h>

int main(void) {
    volatile float samples[] = {0.0f, 0.5f, 1.0f, -1.0f, 0.25f};
    for (int i = 0; i < 5; i++) printf("%d\n", (int32_t)(samples[i] * 2147483648.0f));
    return 0;
}
