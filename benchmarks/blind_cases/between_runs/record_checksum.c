/* Checksums a whole record on the heap, with its padding and the tail of its name. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct record {
    uint8_t kind;
    uint64_t size;
    char name[24];
};

int main(void) {
    struct record *record = malloc(sizeof *record);
    record->kind = 2;
    record->size = 4096;
    strcpy(record->name, "boot.img");
    const volatile unsigned char *bytes = (const unsigned char *)record;
    uint32_t sum = 2166136261u;
    for (size_t i = 0; i < sizeof *record; i++) sum = (sum ^ bytes[i]) * 16777619u;
    printf("%08x\n", sum);
    free(record);
    return 0;
}
