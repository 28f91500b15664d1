#include <locale.h>
#include <stdio.h>

int main(void) {
    setlocale(LC_ALL, "");
    printf("%d rows\n", 3);
    printf("%.1f\n", 2.5);  // here
}
