// A calculator that pops both operands in one call's arguments.
#include <cstdio>

struct Stack {
    int items[8], size = 0;
    void push(int value) { items[size++] = value; }
    int pop() { return items[--size]; }
};

static int subtract(int left, int right) { return left - right; }

int main() {
    Stack stack;
    for (const char *token = "94-"; *token; token++)
        stack.push(*token == '-' ? subtract(stack.pop(), stack.pop()) : *token - '0');
    std::printf("%d\n", stack.pop());
}
