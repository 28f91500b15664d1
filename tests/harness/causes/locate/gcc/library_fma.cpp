#include <cstdio>
#include <numeric>
#include <vector>
int main(int argc, char **) {
    std::vector<double> a, b;
    for (int i = 0; i < 100; i++) a.push_back(argc / (i + 3.0)), b.push_back((i % 2 ? -1 : 1) / (i + 7.0));
    double unused = 0;
    for (int i = 0; i < 100; i++) unused = unused * a[i] + b[i];
    double d = std::inner_product(a.begin(), a.end(), b.begin(), 0.0); // here
    std::printf("%.17g %.3g\n", d, unused);
}
