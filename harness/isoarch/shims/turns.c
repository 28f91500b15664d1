/* Has threads take turns, in an order that follows from ISOARCH_SCHEDULE.

   A thread parks when it starts, when it wakes, and on entering an OpenMP region. It goes on once
   every other thread is parked or asleep, and it holds the lowest ticket. At level 0 the tickets
   are the order of the threads' making. An odd level reverses that and an even one draws them,
   and at both a thread sometimes gives way as it releases a lock.

   Parking is only a delay, and ends by itself, so every order here is one that could happen. */
#include "callers.h"

#include <dirent.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "openmp.h"

enum { SEATS = 256, MAIN = 1, MILLISECOND = 1000000 };
enum { FIRST, SECOND, THIRD, LATER };
/* Python hands its lock over only once another thread has waited 5 ms for it. */
enum { HANDOVER = 6 * MILLISECOND };

/* What one test may spend. An experiment must keep order; a survey need only upset it. */
static const struct limits { int turns, yields, overdue; int64_t patience; }
    EXPERIMENT = {20000, 64, 8, 400 * MILLISECOND}, SURVEY = {512, 12, 2, 10 * MILLISECOND};

static struct limits left;
static struct seat { int thread; uint64_t ticket; } seats[SEATS];
static int parked, changes, made, alive, paused, held, witnessed;
static int64_t level, began, idled;
static uint64_t state;
static char busy;
static int (*holds_the_gil)(void);
static sem_t *awaited;
/* The number is 0 in a thread that we leave alone. */
static THREAD_LOCAL int number, starting, parking;

/* By the system's own calls, which no other library moves and no thread is cancelled in. */
static int64_t now(clockid_t clock) {
    struct timespec time;
    syscall(SYS_clock_gettime, clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void doze(int *unless_changed, int from, int64_t nanoseconds) {
    struct timespec limit = {0, nanoseconds};
    syscall(SYS_futex, unless_changed, FUTEX_WAIT_PRIVATE, from, &limit);
}

static int64_t work_of_others(void) {
    return now(CLOCK_PROCESS_CPUTIME_ID) - now(CLOCK_THREAD_CPUTIME_ID);
}

void isoarch_restart_turns(int key) {
    left = held ? EXPERIMENT : SURVEY;
    state = mix(level) + key;
    paused = witnessed = 0;
}

/* The session's own watchdog thread starts between tests. */
void isoarch_pause_turns(void) { paused = 1; }

static void after_fork(void) { busy = parked = alive = 0, number = MAIN; }

__attribute__((constructor)) static void start(void) {
    level = setting("ISOARCH_SCHEDULE"), held = setting("ISOARCH_HELD");
    began = now(CLOCK_MONOTONIC), made = number = MAIN;
    holds_the_gil = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    dlerror();
    isoarch_restart_turns(0);
    pthread_atfork(NULL, NULL, after_fork);
    witness("turns");
}

static int takes_turns(void) {
    if (!alive || !number || paused || parking || left.turns <= 0 || left.overdue <= 0) return 0;
    return held || idled < 500 * MILLISECOND + (now(CLOCK_MONOTONIC) - began) / 8;
}

static int is_parked(int thread) {
    for (int i = 0; i < parked; i++)
        if (seats[i].thread == thread) return 1;
    return 0;
}

static int is_running(int tasks, const char *name) {
    char path[32], text[64] = "";
    strcat(strcpy(path, name), "/stat");
    int file = syscall(SYS_openat, tasks, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    const char *end = strrchr(text, ')');
    return end && (end[2] == 'R' || end[2] == 'D');
}

static int others_rest(void) {
    int tasks = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC), rest = 1;
    if (tasks < 0) return 1;
    char entries[1024] __attribute__((aligned(8)));
    for (long size; rest && (size = syscall(SYS_getdents64, tasks, entries, sizeof entries)) > 0;)
        for (long at = 0; rest && at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = ((struct dirent64 *)(entries + at))->d_name;
            int thread = 0;
            for (const char *c = name; *c >= '0'; c++) thread = thread * 10 + *c - '0';
            rest = !thread || is_parked(thread) || !is_running(tasks, name);
        }
    syscall(SYS_close, tasks);
    return rest;
}

static int first_in_line(void) {
    lock(&busy);
    struct seat first = seats[0];
    for (int i = 1; i < parked; i++)
        if (seats[i].ticket < first.ticket) first = seats[i];
    unlock(&busy);
    return first.thread;
}

/* A thread that spins or works on for long is given up on. Its time is counted on the processor,
   so that a busy machine does not change the order. */
static void wait_in_line(int thread) {
    int64_t worked = -1, since = 0;
    while (left.overdue > 0 && !paused) {
        int seen = __atomic_load_n(&changes, __ATOMIC_ACQUIRE);
        if (first_in_line() != thread) {
            worked = -1;
            doze(&changes, seen, 20 * MILLISECOND);
            continue;
        }
        /* Twice, since one thread may wake another and fall asleep while we look. */
        if (others_rest() && others_rest() && seen == __atomic_load_n(&changes, __ATOMIC_ACQUIRE))
            return;
        if (worked < 0) worked = work_of_others(), since = now(CLOCK_MONOTONIC);
        int64_t waited = now(CLOCK_MONOTONIC) - since;
        if (work_of_others() - worked > left.patience || waited > 20 * left.patience) {
            left.overdue--, idled += left.patience;
            return;
        }
        doze(&changes, seen, 50000 + (waited < 8 * MILLISECOND ? waited / 8 : MILLISECOND));
    }
}

static void announce(void) {
    __atomic_add_fetch(&changes, 1, __ATOMIC_RELEASE);
    unlock(&busy);
    syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, SEATS);
}

/* It keeps its place in the line for at least `pause`. */
static void park(uint64_t ticket, int64_t pause) {
    static int never;
    int before = errno, thread = syscall(SYS_gettid);
    parking = 1;
    lock(&busy);
    int seated = parked < SEATS;
    if (seated) seats[parked++] = (struct seat){thread, ticket}, left.turns--;
    announce();
    if (seated) {
        wait_in_line(thread);
        if (pause) doze(&never, 0, pause), idled += pause, wait_in_line(thread);
        lock(&busy);
        for (int i = 0; i < parked; i++)
            if (seats[i].thread == thread) seats[i] = seats[--parked];
        announce();
    }
    parking = 0, errno = before;
}

static uint64_t ticket(void) {
    if (keeps_its_place) return number;
    /* A Python thread that its maker still waits for. */
    if (level && holds_the_gil && starting && awaited) return THIRD;
    if (level % 2) return UINT32_MAX - number;
    return level ? LATER + draw(&state) % UINT32_MAX : number;
}

/* The main thread goes first, so that it has started all the others before any is chosen. */
static void take_turn(void) {
    if (takes_turns()) park(number == MAIN ? FIRST : ticket(), 0);
}

/* For order.c. Until there is a second thread, there is no order. */
int isoarch_thread(void) { return made > MAIN && !paused && !parking ? number : 0; }
int isoarch_others_rest(void) { return others_rest(); }
void isoarch_take_turn(void) { take_turn(); }

static void in_a_team(void) {
    if (!witnessed && !paused && alive) witnessed = 1, witness("threaded");
    if (takes_turns()) park(ticket(), 0);
}

static void give_way(void) {
    static int never;
    uint64_t last = UINT64_MAX - --left.yields - 64;
    park(last, 0);
    if (!holds_the_gil || !holds_the_gil()) return;
    int before = errno;
    doze(&never, 0, HANDOVER);
    idled += HANDOVER, errno = before;
    park(last, 0);
}

/* Python's own locks are semaphores. Its mutexes only guard the interpreter's. */
static void maybe_give_way(int at_a_mutex) {
    int odds = number == MAIN || (at_a_mutex && holds_the_gil) ? 64 : 2;
    if (!level || keeps_its_place || left.yields <= 0 || (!parked && alive < 2) || !takes_turns()) return;
    if (draw(&state) % odds == 0) give_way();
}

struct start { void *(*function)(void *), *argument; int number, held; };

static void ended(void *unused) { number = 0, __atomic_sub_fetch(&alive, 1, __ATOMIC_RELAXED); }

static void *in_its_turn(void *given) {
    struct start start = *(struct start *)given;
    void *result;
    number = start.number, starting = 2, keeps_its_place = start.held;
    take_turn();
    free(given);
    pthread_cleanup_push(ended, NULL);
    result = start.function(start.argument);
    pthread_cleanup_pop(1);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument) {
    struct start *start = made && !paused ? malloc(sizeof *start) : NULL;
    if (!start) return NEXT(pthread_create)(thread, attributes, function, argument);
    if (!witnessed) witnessed = 1, witness("threaded");
    *start = (struct start){function, argument, __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED)};
    start->held = caller_of("thread-start") == HELD;
    __atomic_add_fetch(&alive, 1, __ATOMIC_RELAXED);
    int status = NEXT(pthread_create)(thread, attributes, in_its_turn, start);
    if (status) free(start), __atomic_sub_fetch(&alive, 1, __ATOMIC_RELAXED);
    return status;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    int status = NEXT(pthread_mutex_unlock)(mutex);
    return maybe_give_way(1), status;
}

int sem_post(sem_t *semaphore) {
    int wakes_main = semaphore == awaited, status = NEXT(sem_post)(semaphore);
    if (wakes_main) awaited = NULL;
    /* A Python thread wakes its maker twice to say that it has started. Let that start more. */
    if (wakes_main && starting && holds_the_gil && level && takes_turns())
        starting--, park(SECOND, HANDOVER);
    else if (!(starting && awaited && holds_the_gil))
        maybe_give_way(0);
    return status;
}

static int woken(int status) { return take_turn(), status; }

/* As if it were slow to get the mutex back. */
static int woken_holding(pthread_mutex_t *mutex, int status) {
    if ((status && status != ETIMEDOUT) || !takes_turns()) return status;
    NEXT(pthread_mutex_unlock)(mutex);
    take_turn();
    return pthread_mutex_lock(mutex) ?: status;
}

typedef const struct timespec *Deadline;

int pthread_barrier_wait(pthread_barrier_t *b) { return woken(NEXT(pthread_barrier_wait)(b)); }

int sem_wait(sem_t *s) {
    if (number == MAIN) awaited = s;
    return woken(NEXT(sem_wait)(s));
}

int pthread_cond_wait(pthread_cond_t *c, pthread_mutex_t *m) {
    return woken_holding(m, NEXT_CURRENT(pthread_cond_wait)(c, m));
}

/* A deadline is only passed on, so the same code serves the twins for 64-bit times. */
#define TIMED_WAITS(sem_timed, sem_clock, cond_timed, cond_clock)                          \
    int sem_timed(sem_t *s, Deadline t) { return woken(NEXT(sem_timed)(s, t)); }           \
    int sem_clock(sem_t *s, clockid_t clock, Deadline t) {                                 \
        return woken(NEXT(sem_clock)(s, clock, t));                                        \
    }                                                                                      \
    int cond_timed(pthread_cond_t *c, pthread_mutex_t *m, Deadline t) {                    \
        return woken_holding(m, NEXT_CURRENT(cond_timed)(c, m, t));                        \
    }                                                                                      \
    int cond_clock(pthread_cond_t *c, pthread_mutex_t *m, clockid_t clock, Deadline t) {   \
        return woken_holding(m, NEXT(cond_clock)(c, m, clock, t));                         \
    }
TIMED_WAITS(sem_timedwait, sem_clockwait, pthread_cond_timedwait, pthread_cond_clockwait)
#if __SIZEOF_LONG__ == 4
TIMED_WAITS(__sem_timedwait64, __sem_clockwait64, __pthread_cond_timedwait64,
            __pthread_cond_clockwait64)
#endif
