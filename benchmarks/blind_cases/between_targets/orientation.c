/* Which side of a line each point is on. All the points are on the line. */
#include <stdio.h>

__attribute__((noinline)) static const char *side(double ax, double ay, double bx, double by) {
    double cross = ax * by - ay * bx;
    return cross > 0 ? "left" : cross < 0 ? "right" : "on";
}

int main(void) {
    for (volatile int i = 1; i <= 6; i++) {
        double x = 0.1 * i, y = 0.7 / i;
        puts(side(x, y, 2 * x, 2 * y));
    }
    return 0;
}
