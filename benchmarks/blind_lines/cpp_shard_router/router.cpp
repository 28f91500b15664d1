#include <cstdint>
#include <functional>
#include <iostream>
#include <string>
#include <unordered_map>
#include <vector>

class Router {
public:
    explicit Router(unsigned shards) : shards_(shards) {}
    unsigned route(const std::string &key) {
        auto known = cache_.find(key);
        if (known != cache_.end())
            return known->second;
        std::uint64_t digest = std::hash<std::string>{}(key);
        unsigned shard = digest % shards_;
        bytes_ += sizeof(std::string) + key.size();
        if (bytes_ < 4096)
            cache_.emplace(key, shard);
        return shard;
    }

private:
    unsigned shards_;
    std::size_t bytes_ = 0;
    std::unordered_map<std::string, unsigned> cache_;
};

int main() {
    Router router(8);
    for (const std::string key : {"user:1", "user:2", "cart:7", "user:1", "order:19"}) {
        std::size_t slash = key.find('/');
        std::string name = slash == std::string::npos ? key : key.substr(slash);
        std::cout << name << " -> " << router.route(name) << '\n';
    }
}
