#include <stdio.h>
static int high(const char *s) {
    int n = 0;
    for (; *s; s++) {
        if (*s < 0) // here
            n++;
    }
    return n;
}
int main(int argc, char **argv) { printf("%d\n", high("cr\xc3\xa8me")); }
