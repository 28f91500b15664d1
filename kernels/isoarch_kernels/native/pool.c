/* A pool of threads that survives fork. (OpenMP's does not.)
 *
 * The caller works too, and waits only for tasks that were claimed, never for a thread to wake.
 * If another caller holds the pool, it works alone. Who runs a task never changes its bits.
 */
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define TASK_NANOSECONDS 4000
#define TASKS_PER_THREAD 8
#define SPIN_NANOSECONDS 300000
#define MAX_THREADS 1024
#define HUGE_PAGE (2 << 20)

/* Some other library may have turned on flush-to-zero, or another rounding mode. */
#ifdef __x86_64__
typedef unsigned float_modes;
static inline float_modes use_ieee_modes(void) {
    unsigned old = __builtin_ia32_stmxcsr();
    if ((old & ~0x3fu) != 0x1f80) __builtin_ia32_ldmxcsr(0x1f80);
    return old;
}
static inline void restore_modes(float_modes *old) {
    if ((*old & ~0x3fu) != 0x1f80) __builtin_ia32_ldmxcsr(*old);
}
#define RELAX() __builtin_ia32_pause()
#else
typedef fenv_t float_modes;
static inline float_modes use_ieee_modes(void) {
    fenv_t old;
    fegetenv(&old);
    fesetenv(FE_DFL_ENV);
    return old;
}
static inline void restore_modes(float_modes *old) { fesetenv(old); }
#define RELAX() ((void)0)
#endif

/* Memory that a thread keeps between calls, since fresh pages cost more than most kernels. */
typedef struct { char *at; word capacity; } region;
typedef struct { char *scratch; region workspace, spare; int has_run_out; } reserve;
static pthread_key_t reserve_key;

static void *allocate(word bytes) {
    void *p;
    int huge = bytes >= HUGE_PAGE;
    if (bytes > PTRDIFF_MAX || posix_memalign(&p, huge ? HUGE_PAGE : 4096, bytes)) return NULL;
    if (huge) madvise(p, bytes, MADV_HUGEPAGE);
    return p;
}

static void free_reserve(void *p) {
    reserve *r = p;
    free(r->scratch);
    free(r->workspace.at);
    free(r->spare.at);
    free(r);
}

static reserve *own_reserve(void) {
    reserve *r = pthread_getspecific(reserve_key);
    if (r || !(r = calloc(1, sizeof *r))) return r;
    if ((r->scratch = allocate(SCRATCH_BYTES)) && !pthread_setspecific(reserve_key, r)) return r;
    free_reserve(r);
    return NULL;
}

static void *scratch(void) { return own_reserve()->scratch; }

static int resize(region *r, word bytes) {
    free(r->at);
    r->at = bytes ? allocate(bytes) : NULL;
    r->capacity = r->at ? bytes : 0;
    return r->capacity == bytes;
}

static void *spare(word bytes) {
    reserve *r = own_reserve();
    if (r->spare.capacity < bytes && !resize(&r->spare, bytes)) r->has_run_out = 1;
    return r->spare.at;
}

/* Each thread has a queue of neighbouring tasks, so the same data finds the same cache from call
 * to call. A thread with none left takes from the others. */
static struct { _Alignas(128) atomic_long left; word end; } queues[MAX_THREADS];
static struct {
    pthread_mutex_t owner, lock;
    pthread_cond_t wake;
    word workers;
    range_fn fn;
    const void *job;
    word items, tasks;
    _Alignas(128) atomic_long round, members, sleepers;
    _Alignas(128) atomic_long unfinished;
} pool;
static atomic_long wanted_threads = 1;

static void reset_pool(void) {
    memset(&pool, 0, sizeof pool);
    memset(queues, 0, sizeof queues);
    pthread_mutex_init(&pool.owner, NULL);
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

__attribute__((constructor)) static void set_up_pool(void) {
    reset_pool();
    pthread_key_create(&reserve_key, free_reserve);
    pthread_atfork(NULL, NULL, reset_pool);
}

void ik_set_threads(word count) { wanted_threads = MIN(count, MAX_THREADS); }

/* A job's fields are read only after a claim, and can't change until that task is finished. */
static void take_tasks(word self) {
    word members = pool.members;
    for (word i = 0; i < members && self < members; i++) {
        word q = (self + i) % members;
        for (long left = queues[q].left; left > 0;) {
            if (!atomic_compare_exchange_weak(&queues[q].left, &left, left - 1)) continue;
            word task = queues[q].end - left;
            pool.fn(pool.job, pool.items * task / pool.tasks, pool.items * (task + 1) / pool.tasks);
            pool.unfinished--;
            left = queues[q].left;
        }
    }
}

static word now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (word)t.tv_sec * 1000000000 + t.tv_nsec;
}

static void await_round_after(long seen, int spin) {
    for (word deadline = now() + SPIN_NANOSECONDS; spin && now() < deadline;)
        for (int i = 0; i < 64; i++) {
            if (pool.round != seen) return;
            RELAX();
        }
    pthread_mutex_lock(&pool.lock);
    pool.sleepers++;
    while (pool.round == seen) pthread_cond_wait(&pool.wake, &pool.lock);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.lock);
}

static void *work(void *number) {
    word self = (intptr_t)number;
    use_ieee_modes();
    while (own_reserve()) {
        long seen = pool.round;
        take_tasks(self);
        await_round_after(seen, self < wanted_threads);
    }
    return NULL;
}

static void start_workers(word count) {
    /* Signals are for Python's threads. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    for (pthread_t thread; pool.workers < count; pool.workers++) {
        if (pthread_create(&thread, NULL, work, (void *)(intptr_t)(pool.workers + 1))) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static word threads(word cost) {
    word wanted = wanted_threads;
    return cost < 2 * TASK_NANOSECONDS ? 1 : MIN(wanted, cost / TASK_NANOSECONDS);
}

static void split(range_fn fn, const void *job, word items, word cost) {
    word members = threads(cost);
    members = MIN(members, items);
    if (members < 2 || pthread_mutex_trylock(&pool.owner)) {
        fn(job, 0, items);
        return;
    }
    if (pool.workers < members - 1) start_workers(members - 1);
    word each = MIN(MIN(cost / TASK_NANOSECONDS, items) / members, TASKS_PER_THREAD);
    pool.fn = fn, pool.job = job, pool.items = items, pool.tasks = each * members;
    pool.unfinished = pool.tasks;
    pool.members = members;
    for (word q = 0; q < members; q++) {
        queues[q].end = (q + 1) * each;
        queues[q].left = each;
    }
    pool.round++;
    if (pool.sleepers) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.lock);
    }
    take_tasks(0);
    for (word spins = 0; pool.unfinished; spins++) {
        if (spins > 2000) sched_yield();
        RELAX();
    }
    pthread_mutex_unlock(&pool.owner);
}

static const team the_team = {split, threads, scratch, spare};
