/* Four workers add their shards' sums to a total, under a lock, as each finishes. */
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static float total[8];

static void *work(void *argument) {
    long shard = (long)argument;
    float partial[8] = {0};
    for (int i = 1; i <= 400000; i++) partial[i % 8] += (shard * 2.7f + 0.3f) / (i + shard);
    pthread_mutex_lock(&lock);
    for (int i = 0; i < 8; i++) total[i] += partial[i];
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    pthread_t workers[4];
    for (long i = 0; i < 4; i++) pthread_create(&workers[i], NULL, work, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
    for (int i = 0; i < 8; i++) printf("%a\n", total[i]);
    return 0;
}
