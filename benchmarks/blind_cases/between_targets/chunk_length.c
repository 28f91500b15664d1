/* Copies a little-endian length straight out of a file's header. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    const unsigned char header[] = {'R', 'I', 'F', 'F', 0x24, 0x08, 0x00, 0x00};
    uint32_t length;
    memcpy(&length, header + 4, sizeof length);
    printf("chunk of %u bytes\n", length);
    return 0;
}
