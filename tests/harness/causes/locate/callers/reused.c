#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char *volatile other = malloc(200), *volatile first = malloc(24);
    volatile uintptr_t key = (uintptr_t)first;
    free(other);
    free(first);  // here
    puts((uintptr_t)malloc(24) == key ? "cached" : "new");
}
