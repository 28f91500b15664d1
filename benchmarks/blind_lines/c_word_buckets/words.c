#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define BUCKETS 13

static int is_separator(char c) {
    int code = c;
    return code == ' ' || code == ',' || code == '\0';
}

static uint32_t hash(const char *word, size_t length) {
    uint32_t h = 2166136261u;
    for (size_t i = 0; i < length; i++) {
        h ^= word[i];
        h *= 16777619u;
    }
    return h;
}

int main(void) {
    const char *text = "plain words first, then caf\xc3\xa9 and na\xc3\xafve, stra\xc3\x9f" "e too";
    int load[BUCKETS] = {0};
    unsigned char parity = 0;
    size_t start = 0, size = strlen(text);
    for (size_t i = 0; i <= size; i++) {
        int byte = text[i];
        parity ^= byte;
        if (!is_separator(text[i]))
            continue;
        if (i > start)
            load[hash(text + start, i - start) % BUCKETS]++;
        start = i + 1;
    }
    printf("parity %02x\n", parity);
    for (int b = 0; b < BUCKETS; b++)
        printf("bucket %d: %d\n", b, load[b]);
    return 0;
}
