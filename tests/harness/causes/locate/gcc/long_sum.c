#include <stdio.h>
int main(int argc, char **argv) {
    long double s = 1;
    for (int i = 1; i < 100000; i++)
        s += 1e-20L * argc; // here
    printf("%.17g\n", (double)s);
}
