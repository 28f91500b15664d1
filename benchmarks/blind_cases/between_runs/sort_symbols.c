/* Sorts an export list as the user's language would. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const void *a, const void *b) {
    return strcoll(*(const char *const *)a, *(const char *const *)b);
}

int main(void) {
    const char *symbols[] = {"zip_open", "Zip64Locator", "_init", "adler32", "CRC_TABLE", "crc32"};
    setlocale(LC_ALL, "");
    qsort(symbols, 6, sizeof *symbols, by_name);
    for (int i = 0; i < 6; i++) puts(symbols[i]);
    return 0;
}
