#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct item { struct item *next; long n; };
static size_t used;
static void *take(size_t n) { used += n; return memset(malloc(n), 0, n); }
static unsigned long hash(const char *s) {
    unsigned long h = 5381;
    while (*s)
        h = h * 33 + (unsigned char)*s++; // here
    return h;
}
int main(void) {
    struct item *all = take(9 * sizeof *all);
    size_t bytes = sizeof(void *) * 4;
    take(bytes);
    all[3].n = hash("a rather long key") % 1009;
    printf("%d\n", (int)all[3].n);
}
