#include <cstdio>
#include <functional>
#include <string>
int main(int, char **argv) {
    const std::string name = "invoice";
    bool is_a_path = name.find('/') != std::string::npos;
    unsigned long long digest = std::hash<std::string>{}(name); // here
    std::printf("%d %llu\n", is_a_path, digest % 1000);
}
