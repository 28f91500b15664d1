#include <stdio.h>
#include <string.h>
#include <stdint.h>
static unsigned sum(const unsigned char *p, int n) { unsigned s = 0; while (n--) s = s * 31 + *p++; return s; }
int main(int argc, char **argv) {
    unsigned char buf[64];
    for (int i = 0; i < 8; i++) {
        uint32_t v = 1000 * i + argc;
        memcpy(buf + 4 * i, &v, 4); // here
    }
    printf("%u\n", sum(buf, 32));
}
