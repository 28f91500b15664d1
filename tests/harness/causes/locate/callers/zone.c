#include <stdio.h>
#include <time.h>

int main(void) {
    time_t release = 1000000000;
    volatile int year = localtime(&release)->tm_year;
    struct tm *shown = localtime(&release);  // here
    printf("%d:%02d\n", shown->tm_hour, shown->tm_min);
}
