#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int list_plugins(const char *path, char **names) {
    DIR *folder = opendir(path);
    struct dirent *entry;
    int count = 0;
    while ((entry = readdir(folder))) {
        if (strstr(entry->d_name, ".conf"))
            names[count++] = strdup(entry->d_name);
    }
    closedir(folder);
    return count;
}

int main(void) {
    time_t started = time(NULL);
    char **names = calloc(count_entries("plugins"), sizeof *names);
    int count = list_plugins("plugins", names);
    for (int i = 0; i < count; i++)
        printf("#define PLUGIN_%d \"%s\"\n", i, names[i]);
    if (time(NULL) - started > 3600)
        fputs("slow file system\n", stderr);
    return 0;
}
