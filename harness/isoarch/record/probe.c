/* The known-answer probe of an emulator that runs no Python. `probe.py` asks, and has the answers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static int is_loaded(const char *library) {
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, library)) return 1;
    return 0;
}

int main(int count, char **words) {
    struct utsname system;
    if (count == 1) return uname(&system) || puts(system.machine) < 0;
    if (!strcmp(words[1], "loaded")) return !is_loaded(words[2]);
    double a = atof(words[2]), b = atof(words[count - 1]);
#define CASE(name, value) if (!strcmp(words[1], name)) return printf("%a\n", (double)(value)) < 0;
#define CALL(function) CASE(#function, function(a))
    CASE("add", a + b) CASE("mul", a * b) CASE("truediv", a / b)
    CALL(sqrt) CALL(exp) CALL(log) CALL(tanh) CALL(sin) CALL(cos)
    return 2;
}
