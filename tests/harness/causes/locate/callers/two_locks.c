#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER, adding = PTHREAD_MUTEX_INITIALIZER;
static long started, digits;

static void *work(void *digit) {
    pthread_mutex_lock(&counting);
    started++;
    pthread_mutex_unlock(&counting);
    pthread_mutex_lock(&adding);  // here
    digits = digits * 10 + (long)digit;
    pthread_mutex_unlock(&adding);
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    printf("%ld %ld\n", started, digits);
}
