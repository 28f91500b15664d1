#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

int main() {
    std::atomic<int> started{0}, next{0};
    int order[4];
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([&, i] {
            started++;
            order[next++] = i;  // here
        });
    for (auto &thread : threads) thread.join();
    for (int i : order) std::printf("%d of %d\n", i, started.load());
}
