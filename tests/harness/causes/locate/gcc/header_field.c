#include <stdio.h>
#include <string.h>
#include <stdint.h>
struct head { uint16_t kind; uint32_t length; };
static unsigned length_of(const struct head *h) {
    return h->length; // here
}
int main(int argc, char **argv) {
    static const unsigned char file[8] = {1, 0, 0, 0, 9, 1, 0, 0};
    struct head h;
    memcpy(&h, file, sizeof h);
    printf("%u\n", length_of(&h) / 3);
}
