#include <cstdio>

#include "stats.hpp"

int main(int argc, char **) {
    Moments<double> moments;
    long double progress = 0;
    for (int i = 0; i < 64; i++) {
        double stamp = 1.7e9 + (i * 37 % 11) * argc / 7.0;
        moments.add(stamp);
        progress += 1.0L / (i + 3);
    }
    std::printf("work %.3f\n", static_cast<double>(progress));
    std::printf("mean %.3f\n", moments.mean());
    std::printf("variance %.6f\n", moments.variance());
}
