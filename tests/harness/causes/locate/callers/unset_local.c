#include <stdio.h>

int main(int count, char **words) {
    int harmless;
    int limit;  // used
    harmless = count;
    if (count > 5) limit = 3;
    printf("%d %d\n", harmless, limit);
}
