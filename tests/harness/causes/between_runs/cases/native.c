/* C programs whose output follows memory or threads, and steady ones that are much like them. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

APART static unsigned checksum(const void *bytes, size_t size) {
    unsigned sum = 0;
    for (size_t i = 0; i < size; i++) sum = 31 * sum + ((const volatile unsigned char *)bytes)[i];
    return sum;
}

/* Adds single elements until an aligned load would work, and four at a time from there. */
APART static float peeled_sum(float *x, int n) {
    for (int i = 0; i < n; i++) x[i] = 1.0f / (1 + i * 7 % 53) + i % 3 * 100;
    float head = 0, lanes[4] = {0};
    for (; n && (uintptr_t)x & 31; n--) head += *x++;
    for (int i = 0; i < n; i++) lanes[i % 4] += x[i];
    return head + ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]));
}

static void sums(float *x, int n) {
    for (int less = 0; less < 12; less++) printf("%a ", peeled_sum(x, n - 5 * less));
}

APART static void record(void) {
    struct { char tag; double weight; char name[24]; } entry;
    entry.tag = 'w', entry.weight = 0.5;
    strcpy(entry.name, "bias");
    printf("%u", checksum(&entry, sizeof entry));
}

static void *record_in_a_thread(void *unused) { return record(), NULL; }

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static long arrivals, slots[4];

static void *arrive(void *id) {
    pthread_mutex_lock(&guard);
    arrivals = 10 * arrivals + (long)id;
    pthread_mutex_unlock(&guard);
    slots[(long)id - 1] = (long)id * (long)id;
    return NULL;
}

static void run_threads(void *(*work)(void *), long count) {
    pthread_t threads[4];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void zeros(void) {
    for (size_t size = 1; size < 1 << 27; size = size * 5 + 3) {
        free(memset(malloc(size), 1, size < 1 << 20 ? size : 1));
        char *block = calloc(size, 1);
        size_t step = 1 + size / 4096, sum = block[size - 1];
        for (size_t i = 0; i < size; i += step) sum += block[i];
        printf("%zu ", sum);
        free(block);
    }
}

static void kept_by_realloc(void) {
    char *block = NULL;
    for (size_t had = 0, size = 3; size < 1 << 22; had = size, size = size * 3 + 1) {
        block = realloc(block, size);
        memset(block + had, size % 251, size - had);
        printf("%u ", checksum(block, had < 4096 ? had : 4096) + block[had / 2]);
    }
    for (size_t alignment = 8; alignment <= 4096; alignment *= 2)
        printf("%d", (uintptr_t)aligned_alloc(alignment, 3 * alignment) % alignment == 0);
}

int main(int count, char **words) {
#define CASE(name) if (!strcmp(words[1], name))
    float on_the_stack[400];
    CASE("heap") printf("%u", checksum(malloc(3000), 3000));
    CASE("vast") printf("%u", checksum((char *)malloc(1L << 30) + (1L << 29), 64));
    CASE("grown") printf("%u", checksum((char *)realloc(calloc(100, 1), 9000) + 100, 8900));
    CASE("stack") puts("saving"), record();
    CASE("thread-stack") run_threads(record_in_a_thread, 1);
    CASE("small-buffer") sums(malloc(4 * 150), 150);
    CASE("large-buffer") sums(malloc(4 * 100000), 2000);
    CASE("stack-buffer") sums(on_the_stack, 400);
    CASE("arrival") run_threads(arrive, 4), printf("%ld", arrivals);
    CASE("slots") run_threads(arrive, 4), printf("%u", checksum(slots, sizeof slots));
    CASE("aligned-buffer") sums(aligned_alloc(64, 4 * 160), 150);
    CASE("zeros") zeros();
    CASE("kept") kept_by_realloc();
    CASE("openmp") {
        int order = 0;
#pragma omp parallel for num_threads(3) schedule(static, 1)
        for (int i = 1; i <= 3; i++) {
#pragma omp critical
            order = 10 * order + i;
        }
        printf("%d", order);
    }
    CASE("openmp-slots") {
#pragma omp parallel
        {
#pragma omp for schedule(dynamic)
            for (int i = 0; i < 4; i++) slots[i] = i + 1;
#pragma omp barrier
#pragma omp single
            printf("%u", checksum(slots, sizeof slots));
        }
    }
}
