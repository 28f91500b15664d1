#include <stdio.h>
#include <stdlib.h>

int render(double carrier, double depth, int frames);

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    printf("level %d\n", render(atof(argv[1]), 100.0, 64));
    return 0;
}
