#include <stdio.h>
static int stack[8] = {3, 9, 20}, top = 3;
static int pop(void) { return stack[--top]; }
static int sub(int a, int b) { return a - b; }
static int id(int a) { return a; }
int main(void) {
    printf("%d %d\n", id(1), id(top));
    int r = sub(pop(), pop()); // here
    printf("%d\n", r);
}
