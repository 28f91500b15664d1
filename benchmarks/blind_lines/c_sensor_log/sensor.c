#include <stdio.h>

struct reading { char offset; unsigned short raw; };

static const struct reading LOG[] = {{3, 812}, {-2, 790}, {0, 845}, {-7, 901}, {5, 777}};
enum { COUNT = sizeof LOG / sizeof *LOG };

static int drift(const struct reading *log, int count) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += log[i].offset;
    return total;
}

double celsius(unsigned raw, double gain, double bias) {
    return raw * gain + bias;
}

int main(int argc, char **argv) {
    (void)argv;
    double gain = 0.0613 * argc, smooth = 0;
    for (int i = 0; i < COUNT; i++) {
        double t = celsius(LOG[i].raw, gain, -49.7);
        smooth = 0.9 * smooth + 0.1 * LOG[i].raw * argc;
        printf("t[%d] = %.17g\n", i, t);
    }
    printf("smoothed %.1f\n", smooth);
    printf("drift %d\n", drift(LOG, COUNT));
    return 0;
}
