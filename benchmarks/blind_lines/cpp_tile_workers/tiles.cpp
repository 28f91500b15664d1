#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

static std::mutex guard;
static std::atomic<int> finished{0};
static int brightest = 0;
static std::vector<int> offsets;

static int encode(int tile) {
    int size = 0;
    for (int i = 0; i < 2000; i++)
        size += (i * (tile + 3)) % 7 == 0 ? tile + 1 : 1;
    return size;
}

static void work(int tile) {
    int size = encode(tile);
    {
        std::lock_guard<std::mutex> hold(guard);
        brightest = size > brightest ? size : brightest;
        offsets.push_back(size);
    }
    finished.fetch_add(1);
}

int main() {
    std::vector<std::thread> pool;
    for (int tile = 0; tile < 4; tile++)
        pool.emplace_back(work, tile);
    for (auto &thread : pool)
        thread.join();
    std::printf("%d tiles, largest %d\n", finished.load(), brightest);
    int at = 0;
    for (int size : offsets)
        std::printf("tile ends at %d\n", at += size);
}
