#include <stdio.h>
volatile double one = 1, three = 3, kept;
__attribute__((noinline)) static double harmless(void) { return one / 7 + one / 9; }
int main(void) {
    kept = harmless();
    kept = 1.0 / 3;
    double third = one / three; // here
    printf("%d\n", third == kept);
}
