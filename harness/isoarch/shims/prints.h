/* The printf family, each by way of its twin that takes a va_list. The includer defines
   WRAPS(type, name, parameters, arguments...), which is given those twins. */
#include <stdarg.h>
#include <stdio.h>

#define BY_LIST(name, last, call, ...) \
    int name(__VA_ARGS__, ...) {       \
        va_list rest;                  \
        va_start(rest, last);          \
        int count = call;              \
        va_end(rest);                  \
        return count;                  \
    }

/* On POWER, the headers would rename them after the format of a long double. */
#ifndef __powerpc__
WRAPS(int, vfprintf, (FILE *file, const char *format, va_list rest), file, format, rest)
WRAPS(int, __vfprintf_chk, (FILE *file, int flag, const char *format, va_list rest), file, flag,
      format, rest)
BY_LIST(printf, format, vfprintf(stdout, format, rest), const char *format)
BY_LIST(fprintf, format, vfprintf(file, format, rest), FILE *file, const char *format)
BY_LIST(__printf_chk, format, __vfprintf_chk(stdout, flag, format, rest), int flag,
        const char *format)
BY_LIST(__fprintf_chk, format, __vfprintf_chk(file, flag, format, rest), FILE *file, int flag,
        const char *format)
#endif
