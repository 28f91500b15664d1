/* Moves the calendar clock by ISOARCH_CLOCK_SHIFT seconds. Or, with ISOARCH_CLOCK_START, starts it
   there and advances it a millisecond at each reading, so that two runs read the same times. */
#include "callers.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/time.h>
#include <time.h>

SHARED int64_t shift, origin, readings;

#if !TWIN
__attribute__((constructor)) static void start(void) {
    shift = setting("ISOARCH_CLOCK_SHIFT");
    origin = setting("ISOARCH_CLOCK_START");
    witness("clock");
}

void isoarch_restart_clock(int key) { readings = 0; }
#endif

int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = NEXT(clock_gettime)(clock, now);
    if (status || (clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE)) return status;
    now->tv_sec += shift;
    if (origin) {
        int64_t count = __atomic_add_fetch(&readings, 1, __ATOMIC_RELAXED);
        int answer = caller_of("clock");
        int64_t from = answer == HELD ? setting("ISOARCH_STILL_ISOARCH_CLOCK_START") : origin;
        *now = (struct timespec){from + count / 1000, count % 1000 * 1000000};
        if (answer) gave_number(now->tv_sec);
    }
    return 0;
}

time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (out) *out = now.tv_sec;
    return now.tv_sec;
}

int gettimeofday(struct timeval *out, void *zone) {
    struct timespec now;
    int status = NEXT(gettimeofday)(out, zone);
    clock_gettime(CLOCK_REALTIME, &now);
    if (out) *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return status;
}

int timespec_get(struct timespec *now, int base) {
    return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, now) ? base : 0;
}

/* The kernel waits by the true clock. A deadline before 1985 is one of the monotonic clock's. */
static struct timespec truly(const struct timespec *deadline) {
    struct timespec moved = *deadline, now;
    if (moved.tv_sec < 500000000 || moved.tv_sec > INT64_MAX / 2) return moved;
    moved.tv_sec -= shift;
    if (origin && !NEXT(clock_gettime)(CLOCK_REALTIME, &now)) {
        int64_t nanoseconds = moved.tv_nsec + now.tv_nsec - readings % 1000 * 1000000 + 1000000000;
        moved.tv_sec += now.tv_sec - origin - readings / 1000 + nanoseconds / 1000000000 - 1;
        moved.tv_nsec = nanoseconds % 1000000000;
    }
    return moved;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *t) {
    struct timespec moved = truly(t);
    return NEXT_CURRENT(pthread_cond_timedwait)(cond, mutex, &moved);
}

int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline) {
    struct timespec moved = truly(deadline);
    return NEXT(pthread_mutex_timedlock)(mutex, &moved);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    struct timespec moved = truly(deadline);
    return NEXT(sem_timedwait)(semaphore, &moved);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *t, struct timespec *left) {
    struct timespec moved = flags & TIMER_ABSTIME && clock == CLOCK_REALTIME ? truly(t) : *t;
    return NEXT(clock_nanosleep)(clock, flags, &moved, left);
}
