/* An options struct on the stack, one field of which is set only if the option is given. */
#include <stdio.h>
#include <string.h>

struct options {
    long width, height, quality;
};

__attribute__((noinline)) static void banner(const char *program) {
    const char *words[] = {program, program + 1, program + 2, program + 3};
    if (words[0]) puts("resize 1.0");
}

__attribute__((noinline)) static void resize(const char *argument) {
    struct options options;
    options.width = 640;
    options.height = 480;
    if (strcmp(argument, "--best") == 0) options.quality = 100;
    printf("%ldx%ld, quality %ld\n", options.width, options.height, options.quality % 101);
}

int main(int argc, char **argv) {
    banner(argv[0]);
    resize(argc > 1 ? argv[1] : "");
    return 0;
}
