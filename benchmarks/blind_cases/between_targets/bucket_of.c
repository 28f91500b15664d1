/* Shards user names by a string hash. Some of the names are not ASCII. */
#include <stdio.h>

static unsigned bucket_of(const char *name) {
    unsigned hash = 5381;
    while (*name) hash = hash * 33 + *name++;
    return hash % 1021;
}

int main(void) {
    const char *names[] = {"anna", "zo\xc3\xab", "bj\xc3\xb6rn", "li"};
    for (int i = 0; i < 4; i++) printf("%u\n", bucket_of(names[i]));
    return 0;
}
