/* A prefix of 0 shifts a 32-bit word by 32. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        int prefix = atoi(argv[i]);
        printf("/%d %08x\n", prefix, UINT32_MAX << (32 - prefix));
    }
    return 0;
}
