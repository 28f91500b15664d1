// C++ programs whose output follows memory, threads or the collation.
#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <locale>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

struct Options {
    Options() : level(2) {}
    int level;
    long flags[6];
};

struct Shape { long size[12]; };

int main(int, char **argv) {
    std::string what = argv[1];
    if (what == "member") {
        Options *volatile options = new Options;
        printf("%d %ld", options->level, options->flags[3]);
    }
    if (what == "vector") {
        std::vector<double> x(700);
        size_t head = -reinterpret_cast<uintptr_t>(x.data()) % 64 / sizeof x[0];
        printf("%zu single, %zu in vectors", head, (x.size() - head) / 8 * 8);
    }
    if (what == "cache") {
        std::map<const Shape *, long> sizes;
        for (long n = 1; n < 5; n++) {
            auto shape = std::make_unique<Shape>(Shape{{n}});
            printf("%ld ", sizes.emplace(shape.get(), shape->size[0]).first->second);
        }
    }
    if (what == "pool") {
        std::mutex guard;
        std::condition_variable started;
        std::vector<std::thread> workers;
        bool go = false;
        for (int id = 0; id < 3; id++)
            workers.emplace_back([&, id] {
                std::unique_lock<std::mutex> lock(guard);
                started.wait(lock, [&] { return go; });
                printf("%d", id);
            });
        guard.lock(), go = true, guard.unlock();
        started.notify_all();
        for (auto &worker : workers) worker.join();
    }
    if (what == "collate") {
        std::vector<std::string> names{"Relu", "add", "_copy", "Mul"};
        std::sort(names.begin(), names.end(), std::locale(""));
        for (auto &name : names) puts(name.c_str());
    }
}
