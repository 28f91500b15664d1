#include <stdio.h>
#include <time.h>

int main(void) {
    volatile time_t started = time(NULL);
    printf("made at %ld\n", (long)time(NULL));  // here
}
