/* Reads a width and a height from a stream, in one call's arguments. */
#include <stdio.h>

static const unsigned char header[] = {64, 48, 3};
static int position;

static int next_byte(void) { return header[position++]; }

static void describe(int width, int height) { printf("%d x %d\n", width, height); }

int main(void) {
    describe(next_byte(), next_byte());
    return 0;
}
