#include <stdio.h>

static unsigned bucket_of(const char *name) {
    unsigned hash = 17;
    for (; *name; name++)
        hash = hash * 31 + *name;
    return hash % 1021;
}

int main(void) {
    const char *towns[] = {"Bergen", "Tromsø"};
    for (int i = 0; i < 2; i++)
        printf("%s goes in bucket %u\n", towns[i], bucket_of(towns[i]));
}
