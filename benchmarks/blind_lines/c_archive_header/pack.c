#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry { char name[24]; uint32_t size, mode; };

static struct entry *describe(const char *name, uint32_t size) {
    struct entry *entry = malloc(sizeof *entry);
    strcpy(entry->name, name);
    entry->size = size;
    entry->mode = 0644;
    return entry;
}

int main(void) {
    static const char *names[] = {"README", "src/main.c", "Makefile"};
    char *label = malloc(64);
    FILE *out = fopen("index.bin", "wb");
    if (!out || !label)
        return 1;
    for (int i = 0; i < 3; i++) {
        struct entry *entry = describe(names[i], 100 * (i + 1));
        snprintf(label, 64, "added %s", entry->name);
        puts(label);
        fwrite(entry, sizeof *entry, 1, out);
        free(entry);
    }
    free(label);
    return fclose(out);
}
