#include <stdio.h>
#include <math.h>
int main(int argc, char **argv) {
    int count = 0;
    for (int i = 0; i < 5; i++) {
        double r = sqrt(i - argc);
        int label = r; // here
        if (label >= 0) count++;
    }
    printf("count %d\n", count);
}
