/* Logs the order in which threads take locks, change atomics and print. Or, at the lines that
   callers.c holds still, has them keep the order of an earlier run. It goes with turns.c.

   Once a thread is through such a line it takes its turn again, so that all that follows is in
   this run's own order. Otherwise a harmless lock could take the credit for a later one. */
#include "callers.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

enum { MOST = 1 << 19, DIGITS = 4, NAP = 50000000, IDLE_NAPS = 6, LONGEST_NAPS = 400 };

/* Weak, as each library is first tried alone. */
extern int isoarch_thread(void) __attribute__((weak)), isoarch_others_rest(void);
extern void isoarch_take_turn(void), isoarch_callers_note(char, const char *);
extern int isoarch_callers_file(const char *, int);
extern const char *isoarch_callers_text(const char *, size_t *);

static char name[64], busy;
static const char *script;
static int next, length, events;
static THREAD_LOCAL int inside, owes_a_turn;

/* A program's second process is matched with its second in the other run. */
static void claim_a_name(void) {
    lock(&busy);
    if (!*name) {
        uint64_t hash = 0;
        for (const char *c = program_invocation_short_name; *c; c++) hash = mix(hash + *c);
        char own[sizeof name];
        int file = -1;
        for (int n = 0; file < 0 && n < 1 << 16; n++) {
            hex(hex(own, hash, 8), n, 4);
            file = isoarch_callers_file(own, O_WRONLY | O_CREAT | O_EXCL);
        }
        syscall(SYS_close, file);
        size_t size = 0;
        strcpy(name, own);
        script = isoarch_callers_text(strcat(own, ".order"), &size), length = size / DIGITS;
    }
    unlock(&busy);
}

static void move_to(int place) {
    __atomic_store_n(&next, place, __ATOMIC_RELEASE);
    syscall(SYS_futex, &next, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

/* If the thread that is due never comes, the order is given up. */
static void await(int thread) {
    struct timespec nap = {0, NAP};
    for (int idle = 0, naps = 0;;) {
        int at = __atomic_load_n(&next, __ATOMIC_ACQUIRE);
        if (at >= length || from_hex(script + at * DIGITS, DIGITS) == thread) return;
        syscall(SYS_futex, &next, FUTEX_WAIT_PRIVATE, at, &nap);
        if (at != __atomic_load_n(&next, __ATOMIC_ACQUIRE)) idle = naps = 0;
        else if ((idle = isoarch_others_rest() ? idle + 1 : 0) > IDLE_NAPS || ++naps > LONGEST_NAPS)
            move_to(length);
    }
}

static int ask(void) {
    if (inside || !isoarch_thread || !isoarch_thread()) return UNASKED;
    inside = 1;
    int before = errno, answer = caller_of("race");
    if (answer) claim_a_name();
    errno = before;
    return inside = answer;
}

static int enter(int answer) {
    int before = errno;
    if (answer == HELD) await(isoarch_thread());
    return errno = before, answer;
}

static void leave(int answer, int counts) {
    if (!answer) return;
    int before = errno;
    char text[sizeof name + 8];
    if (counts && __atomic_add_fetch(&events, 1, __ATOMIC_RELAXED) < MOST) {
        hex(stpcpy(stpcpy(text, name), " "), isoarch_thread(), DIGITS);
        isoarch_callers_note('t', text);
    }
    if (counts && answer == HELD && next < length) owes_a_turn = 1, move_to(next + 1);
    inside = 0, errno = before;
}

static void take_turn_again(void) {
    if (owes_a_turn && !inside) owes_a_turn = 0, isoarch_take_turn();
}

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    int answer = enter(ask()), status = NEXT(pthread_mutex_lock)(mutex);
    return leave(answer, 1), status;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    int status = NEXT(pthread_mutex_unlock)(mutex);
    return take_turn_again(), status;
}

/* A wait may always end without a signal, so it can end when it did before. */
int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    int answer = ask(), status;
    if (answer == HELD && next < length) {
        NEXT(pthread_mutex_unlock)(mutex);
        enter(answer);
        status = NEXT(pthread_mutex_lock)(mutex);
    } else {
        status = NEXT_CURRENT(pthread_cond_wait)(condition, mutex);
    }
    return leave(answer, 1), status;
}

#define IN_ORDER(call, counts)            \
    ({                                    \
        int answer_ = enter(ask());       \
        __auto_type result = call;        \
        leave(answer_, counts);           \
        take_turn_again();                \
        result;                           \
    })
#define WRAPS(type, name, parameters, ...) \
    type name parameters { return IN_ORDER(NEXT(name)(__VA_ARGS__), 1); }

#include "prints.h"
WRAPS(int, puts, (const char *text), text)
WRAPS(int, fputs, (const char *text, FILE *file), text, file)
WRAPS(size_t, fwrite, (const void *p, size_t size, size_t n, FILE *file), p, size, n, file)
WRAPS(ssize_t, write, (int file, const void *p, size_t size), file, p, size)

/* What gcc calls under -fno-inline-atomics. */
#define CHANGES(type, size, what, builtin)                                       \
    type what##_##size(type *at, type given, int) __asm__("__atomic_" #what "_" #size); \
    type what##_##size(type *at, type given, int order) {                        \
        return IN_ORDER(builtin(at, given, __ATOMIC_SEQ_CST), 1);                \
    }
#define ATOMICS(type, size)                                                                   \
    CHANGES(type, size, fetch_add, __atomic_fetch_add)                                        \
    CHANGES(type, size, fetch_sub, __atomic_fetch_sub)                                        \
    CHANGES(type, size, exchange, __atomic_exchange_n)                                        \
    bool swap_##size(type *, type *, type, int, int) __asm__("__atomic_compare_exchange_" #size); \
    bool swap_##size(type *at, type *old, type new, int success, int failure) {               \
        return IN_ORDER(                                                                      \
            __atomic_compare_exchange_n(at, old, new, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST), \
            result);                                                                          \
    }
ATOMICS(uint32_t, 4)
#if __SIZEOF_POINTER__ == 8
ATOMICS(uint64_t, 8)
#endif

/* OpenMP's critical sections. A Python extension's libgomp is not among the global libraries. */
#define SECTION(kind, parameters, ...)                                          \
    void GOMP_##kind##_start parameters {                                       \
        int answer = enter(ask());                                              \
        gomp(#kind "_start")(__VA_ARGS__);                                      \
        leave(answer, 1);                                                       \
    }                                                                           \
    void GOMP_##kind##_end parameters { gomp(#kind "_end")(__VA_ARGS__), take_turn_again(); }

static void (*gomp(const char *ending))(void *) {
    char symbol[32] = "GOMP_";
    void *found = dlsym(RTLD_NEXT, strcat(symbol, ending));
    return found ?: dlsym(must(dlopen("libgomp.so.1", RTLD_LAZY)), symbol);
}
SECTION(critical, (void), NULL)
SECTION(critical_name, (void *lock), lock)
SECTION(atomic, (void), NULL)
