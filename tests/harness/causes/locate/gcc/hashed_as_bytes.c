#include <stdio.h>
#include <stdint.h>
static unsigned sum(const void *d, size_t n) { const unsigned char *p = d; unsigned s = 0; while (n--) s = s * 31 + *p++; return s; }
int main(int argc, char **argv) {
    int v[3] = {argc, 2, 70000};
    printf("%u\n", sum(v, sizeof v)); // here
}
