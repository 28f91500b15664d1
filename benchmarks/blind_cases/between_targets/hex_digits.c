/* Counts the characters that are no hex digit, with -1 for "none" in a char. */
#include <stdio.h>

static char digit_of(int c) {
    if (c >= '0' && c <= '9') return c - '0';
    if (c >= 'a' && c <= 'f') return c - 'a' + 10;
    return -1;
}

int main(void) {
    int invalid = 0;
    for (const char *c = "c0ffee-zz"; *c; c++) invalid += digit_of(*c) < 0;
    printf("%d invalid\n", invalid);
    return 0;
}
