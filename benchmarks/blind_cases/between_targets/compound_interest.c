/* Keeps a balance in the widest float, and prints it as a double. */
#include <stdio.h>

int main(void) {
    long double balance = 1000;
    volatile int days = 365;
    for (int day = 0; day < 40 * days; day++) balance *= 1 + (long double)5 / (100 * days);
    printf("%.17g\n", (double)balance);
    return 0;
}
