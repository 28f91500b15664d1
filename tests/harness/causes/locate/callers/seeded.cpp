#include <cstdio>
#include <random>

int main() {
    std::random_device device;
    volatile unsigned unused = device();
    std::mt19937 generator(device());  // here
    std::printf("%lu\n", (unsigned long)generator());
}
