#include <stdio.h>
int main(int argc, char **argv) {
    unsigned state = argc, total = 0;
    for (unsigned i = 0; i < 300000; i++) {
        state = state * 1664525u + 1013904223u;
        char byte = i == 250000 ? 0x90 : state >> 25;
        total = total * 31 + byte; // here
    }
    printf("%u\n", total);
}
