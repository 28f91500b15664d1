#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

static std::mutex gate;
static std::condition_variable opened;
static bool is_open;

static void work(int id) {
    {
        std::unique_lock<std::mutex> held(gate);
        opened.wait(held, [] { return is_open; });
    }
    std::printf("worker %d\n", id);  // here
}

int main() {
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) threads.emplace_back(work, i);
    {
        std::lock_guard<std::mutex> held(gate);
        is_open = true;
    }
    opened.notify_all();
    for (auto &thread : threads) thread.join();
}
