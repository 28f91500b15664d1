#include <stdio.h>

volatile int wide = 40;

int main(void) {
    int rest = 123456 >> wide; // here
    printf("%d\n", rest + 1);
}
