/* At the lines that callers.c holds still, the C library's calls see the locale, the time zone and
   the paths of an ordinary run. ISOARCH_STILL_NAME has that run's value of the variable NAME. */
#include "callers.h"

#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <time.h>
#include <wchar.h>

/* So that the function which a line called is still on the stack. */
#pragma GCC optimize("no-optimize-sibling-calls")

struct usual { int answer; locale_t locale; char **zone, *entry; };

static pthread_mutex_t zone_lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL int inside;

static char **entry_of(const char *prefix, const char *name) {
    size_t first = strlen(prefix), size = strlen(name);
    for (char **at = environ; at && *at; at++)
        if (!strncmp(*at, prefix, first) && !strncmp(*at + first, name, size) && (*at)[first + size] == '=')
            return at;
    return NULL;
}

static char *value_of(const char *prefix, const char *name) {
    char **found = entry_of(prefix, name);
    return found ? strchr(*found, '=') + 1 : NULL;
}

static const char *usual_locale(void) { return value_of("ISOARCH_STILL_", "LOCALE") ?: "C"; }

static struct usual enter(int with_the_zone) {
    static locale_t usual;
    struct usual was = {inside ? UNASKED : caller_of("locale")};
    inside++;
    if (was.answer != HELD) return was;
    /* A program that never asked for the user's locale has none to put back. */
    if (strcmp(NEXT(setlocale)(LC_ALL, NULL), "C")) {
        usual = usual ?: NEXT(newlocale)(LC_ALL_MASK, usual_locale(), 0) ?: NEXT(newlocale)(LC_ALL_MASK, "C", 0);
        was.locale = uselocale(usual);
    }
    char **still = entry_of("ISOARCH_STILL_", "TZ");
    if (with_the_zone && (was.zone = entry_of("", "TZ"))) {
        pthread_mutex_lock(&zone_lock);
        was.entry = *was.zone;
        *was.zone = still ? *still + strlen("ISOARCH_STILL_") : "ISOARCH_NO_TZ=";
        tzset();
    }
    return was;
}

static void leave(struct usual was, const char *gave) {
    int before = errno;
    if (was.answer && gave) isoarch_gave(gave);
    if (was.locale) uselocale(was.locale);
    if (was.zone) *was.zone = was.entry, tzset(), pthread_mutex_unlock(&zone_lock);
    inside--, errno = before;
}

#define SHOWN(...) (snprintf(text, sizeof text, __VA_ARGS__), text)
#define AROUND(with_the_zone, shown, type, name, parameters, ...) \
    type name parameters {                                        \
        char text[256];                                           \
        struct usual was = enter(with_the_zone);                  \
        type result = NEXT(name)(__VA_ARGS__);                    \
        leave(was, was.answer ? shown : NULL);                    \
        return result;                                            \
    }
#define WRAPS(...) AROUND(0, NULL, __VA_ARGS__)
#define PARSES(type, name) \
    AROUND(0, SHOWN("%g", (double)result), type, name, (const char *s, char **end), s, end)

#include "prints.h"
#ifndef __powerpc__
AROUND(0, n ? out : NULL, int, vsnprintf, (char *out, size_t n, const char *format, va_list rest),
       out, n, format, rest)
AROUND(0, out, int, vsprintf, (char *out, const char *format, va_list rest), out, format, rest)
WRAPS(int, __vsnprintf_chk, (char *out, size_t n, int flag, size_t room, const char *format, va_list rest),
      out, n, flag, room, format, rest)
WRAPS(int, __vsprintf_chk, (char *out, int flag, size_t room, const char *format, va_list rest),
      out, flag, room, format, rest)
WRAPS(int, __isoc99_vsscanf, (const char *s, const char *format, va_list rest), s, format, rest)
WRAPS(int, __isoc99_vfscanf, (FILE *file, const char *format, va_list rest), file, format, rest)
BY_LIST(sprintf, format, vsprintf(out, format, rest), char *out, const char *format)
BY_LIST(snprintf, format, vsnprintf(out, n, format, rest), char *out, size_t n, const char *format)
BY_LIST(__snprintf_chk, format, __vsnprintf_chk(out, n, flag, room, format, rest), char *out,
        size_t n, int flag, size_t room, const char *format)
BY_LIST(__sprintf_chk, format, __vsprintf_chk(out, flag, room, format, rest), char *out, int flag,
        size_t room, const char *format)
BY_LIST(__isoc99_sscanf, format, __isoc99_vsscanf(s, format, rest), const char *s, const char *format)
BY_LIST(__isoc99_fscanf, format, __isoc99_vfscanf(file, format, rest), FILE *file, const char *format)
#endif
PARSES(double, strtod)
PARSES(float, strtof)
AROUND(0, SHOWN("%g", result), double, atof, (const char *s), s)
AROUND(0, SHOWN("%s %s %s", a, result < 0 ? "<" : result ? ">" : "=", b), int, strcoll,
       (const char *a, const char *b), a, b)
WRAPS(int, wcscoll, (const wchar_t *a, const wchar_t *b), a, b)
WRAPS(size_t, strxfrm, (char *out, const char *s, size_t n), out, s, n)

#define TIME_OF_DAY (result ? (strftime(text, sizeof text, "%F %T", result), text) : NULL)
AROUND(1, TIME_OF_DAY, struct tm *, localtime, (const time_t *t), t)
AROUND(1, TIME_OF_DAY, struct tm *, localtime_r, (const time_t *t, struct tm *out), t, out)
AROUND(1, SHOWN("%lld", (long long)result), time_t, mktime, (struct tm *t), t)
AROUND(1, result, char *, ctime, (const time_t *t), t)
AROUND(1, result, char *, ctime_r, (const time_t *t, char *out), t, out)
AROUND(1, result ? out : NULL, size_t, strftime,
       (char *out, size_t n, const char *format, const struct tm *t), out, n, format, t)

/* The empty name asks for the user's. */
char *setlocale(int category, const char *name) {
    if (!name || *name || caller_of("locale") != HELD) return NEXT(setlocale)(category, name);
    return NEXT(setlocale)(category, usual_locale()) ?: NEXT(setlocale)(category, "C");
}

locale_t newlocale(int mask, const char *name, locale_t base) {
    if (!name || !strcmp(name, "C") || inside || caller_of("locale") != HELD)
        return NEXT(newlocale)(mask, name, base);
    return NEXT(newlocale)(mask, usual_locale(), base) ?: NEXT(newlocale)(mask, "C", base);
}
locale_t __newlocale(int, const char *, locale_t) __attribute__((alias("newlocale")));

/* ISOARCH_STILL_PATHS has lines in pairs: a part of this run's paths, and the usual one for it. */
static char *usual_path(char *path, size_t room) {
    int answer = path ? caller_of("path") : UNASKED;
    const char *pairs = answer == HELD ? value_of("ISOARCH_STILL_", "PATHS") : NULL;
    while (pairs && *pairs) {
        const char *usual = strchr(pairs, '\n') + 1, *end = strchr(usual, '\n');
        size_t had = usual - 1 - pairs, size = end - usual;
        char *at = memmem(path, strlen(path), pairs, had);
        if (at && strlen(path) - had + size < room)
            memmove(at + size, at + had, strlen(at + had) + 1), memcpy(at, usual, size);
        pairs = end + 1;
    }
    if (answer) isoarch_gave(path);
    return path;
}

static char *usual_path_in(char *path, int is_new, size_t room) {
    if (path && is_new) path = must(realloc(path, room = strlen(path) + PATH_MAX));
    return usual_path(path, room);
}

char *getcwd(char *out, size_t room) { return usual_path_in(NEXT(getcwd)(out, room), !out, room); }

char *get_current_dir_name(void) { return usual_path_in(NEXT(get_current_dir_name)(), 1, 0); }

char *realpath(const char *path, char *out) {
    /* dlsym may find an obsolete version, which calls this one back. */
    static __typeof__(realpath) *real;
    real = real ?: dlvsym(RTLD_NEXT, "realpath", "GLIBC_2.3") ?: NEXT(realpath);
    return usual_path_in(real(path, out), !out, PATH_MAX);
}

char *__realpath_chk(const char *path, char *out, size_t room) { return realpath(path, out); }

ssize_t readlink(const char *path, char *out, size_t room) {
    char found[PATH_MAX];
    ssize_t size = NEXT(readlink)(path, found, sizeof found - 1);
    if (size < 0) return size;
    found[size] = 0;
    size = strnlen(usual_path(found, sizeof found), room);
    return memcpy(out, found, size), size;
}

char *getenv(const char *name) {
    static char paths[2][PATH_MAX];
    char *value = value_of("", name), *still = value_of("ISOARCH_STILL_", name);
    int is_temporary = !strcmp(name, "TMPDIR");
    if (value && (is_temporary || !strcmp(name, "PWD")) && strlen(value) < PATH_MAX)
        return usual_path(strcpy(paths[is_temporary], value), PATH_MAX);
    if (!value || !strncmp(name, "ISOARCH_", 8) || !(still || !strcmp(name, "TZ"))) return value;
    int answer = caller_of("locale") ?: caller_of("threads");
    if (answer) isoarch_gave(value);
    return answer == HELD ? still : value;
}

int omp_get_max_threads(void) {
    if (caller_of("threads") == HELD) return setting("ISOARCH_STILL_OMP_NUM_THREADS");
    int (*real)(void) = dlsym(RTLD_NEXT, "omp_get_max_threads");
    /* A Python extension's runtime is not among the global libraries. */
    return real ? real() : setting("OMP_NUM_THREADS") ?: 1;
}

int omp_get_max_threads_(void) { return omp_get_max_threads(); }
