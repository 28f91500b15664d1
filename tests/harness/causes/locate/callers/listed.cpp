#include <cstdio>
#include <filesystem>

int main() {
    int count = 0;
    for (auto &entry : std::filesystem::directory_iterator("inputs")) count++;
    for (auto &entry : std::filesystem::directory_iterator("inputs"))  // here
        std::printf("%s of %d\n", entry.path().c_str(), count);
}
