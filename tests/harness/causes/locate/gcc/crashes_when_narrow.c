#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int width = sizeof(void *);
    volatile int *cell = width == sizeof cell ? &argc : NULL;
    unsigned long limit = (unsigned long)argc << 16 << 16; // here
    if (!limit) cell = NULL;
    printf("%d\n", *cell);
}
