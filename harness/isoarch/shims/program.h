/* What kind of program a file is, as the kernel would start it. Nothing here allocates. */
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

extern const ElfW(Ehdr) __ehdr_start;

/* An ELF file's class, byte order and machine, as `record.elf.machine_of` numbers them. */
static uint32_t machine_of(const void *head) {
    const unsigned char *bytes = head;
    return bytes[4] << 24 | bytes[5] << 16 | bytes[18] << 8 | bytes[19];
}

struct program {
    uint32_t machine; /* 0 if it is no program, or can't be read */
    int script;       /* the rest then describes its interpreter */
    int glibc;        /* glibc's loader starts it, and so honours LD_PRELOAD */
    int other_loader; /* another one does, which our libraries would upset */
};

static uint64_t number(const unsigned char *bytes, int size, int big) {
    uint64_t value = 0;
    for (int i = 0; i < size; i++) value = value << 8 | bytes[big ? i : size - 1 - i];
    return value;
}

static int is_glibcs_loader(const char *path) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    return !strncmp(name, "ld-linux", 8) || !strncmp(name, "ld64.so", 7);
}

static void read_loader(int file, const unsigned char *head, char *loader, size_t room) {
    int big = head[EI_DATA] == ELFDATA2MSB, word = head[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    uint64_t at = number(head + 24 + word, word, big), size = number(head + 30 + 3 * word, 2, big);
    for (int left = number(head + 32 + 3 * word, 2, big); left--; at += size) {
        unsigned char segment[16];
        if (pread(file, segment, sizeof segment, at) != sizeof segment) return;
        if (number(segment, 4, big) == PT_INTERP)
            pread(file, loader, room - 1, number(segment + word, word, big));
    }
}

static struct program inspect(const char *path, int depth) {
    struct program found = {0};
    /* qemu would look an absolute path up in the sysroot first, though exec does not. */
    char real[strlen(path) + 16], head[256] = {0}, loader[256] = {0};
    strcat(strcpy(real, *path == '/' ? "/proc/self/root" : ""), path);
    int file = syscall(SYS_openat, AT_FDCWD, real, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return found;
    struct stat64 status;
    read(file, head, sizeof head - 1);
    if (!memcmp(head, ELFMAG, SELFMAG) && !fstat64(file, &status)) {
        read_loader(file, (unsigned char *)head, loader, sizeof loader);
        found.machine = machine_of(head);
        found.other_loader = *loader && !is_glibcs_loader(loader);
        int raises = (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                     (status.st_mode & S_ISGID && status.st_gid != getgid());
        found.glibc = is_glibcs_loader(*loader ? loader : path) && !raises;
    } else if (depth < 5) {
        /* With no first line of its own, it is left to the shell. */
        char *name = head + 2 + strspn(head + 2, " \t");
        name[strcspn(name, " \t\n")] = 0;
        found = inspect(memcmp(head, "#!", 2) ? "/bin/sh" : name, depth + 1);
        found.script = 1;
    }
    syscall(SYS_close, file);
    return found;
}

/* Whether it has a sanitizer that reserves terabytes. qemu would run out of memory tracking them. */
static int has_a_shadow(const char *path) {
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), found = 0;
    size_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (file >= 0) syscall(SYS_close, file);
    if (bytes == MAP_FAILED) return 0;
    for (const char *letter = "atm"; *letter; letter++) {
        char symbol[] = "__?san_init";
        symbol[2] = *letter;
        found |= !!memmem(bytes, size, symbol, sizeof symbol);
    }
    munmap(bytes, size);
    return found;
}

static int is_executable(const char *path) {
    struct stat64 status;
    char real[strlen(path) + 16];
    strcat(strcpy(real, *path == '/' ? "/proc/self/root" : ""), path);
    return !stat64(real, &status) && S_ISREG(status.st_mode) && !access(real, X_OK);
}

/* The file that execvp would start, or else `name`. */
static const char *search(const char *name, const char *folders, char found[PATH_MAX]) {
    for (const char *at = folders; *name && !strchr(name, '/');) {
        size_t size = strcspn(at, ":");
        if (size + strlen(name) + 3 < PATH_MAX) {
            strcpy(stpcpy(size ? mempcpy(found, at, size) : stpcpy(found, "."), "/"), name);
            if (is_executable(found)) return found;
        }
        if (!at[size]) break;
        at += size + 1;
    }
    return name;
}
