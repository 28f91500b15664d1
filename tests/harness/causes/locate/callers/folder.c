#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(void) {
    char unused[4096], shown[4096];
    if (!getcwd(unused, sizeof unused)) return 1;
    if (!getcwd(shown, sizeof shown)) return 1;  // here
    printf("%zu\n", strlen(shown));
}
