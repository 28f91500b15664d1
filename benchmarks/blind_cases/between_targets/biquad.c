/* The step response of a low-pass filter. */
#include <stdio.h>

int main(void) {
    float z1 = 0, z2 = 0;
    volatile float step = 0.8f;
    for (int i = 0; i < 40; i++) {
        float x = step, y = 0.0201f * x + z1;
        z1 = 0.0402f * x + 1.561f * y + z2;
        z2 = 0.0201f * x - 0.6414f * y;
        printf("%.9g\n", y);
    }
    return 0;
}
