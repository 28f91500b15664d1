#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    int counts[61] = {0}, buckets[8], total = 0;
    for (int i = 0; i < 8; i++) {
        char *harmless = malloc(8);
        char *name = malloc(24);  // here
        counts[(uintptr_t)harmless % 61]++;
        buckets[i] = (uintptr_t)name % 61;  // used
    }
    for (int i = 0; i < 61; i++) total += counts[i];
    for (int i = 0; i < 8; i++) printf("%d of %d\n", buckets[i], total);
}
