#include <cstdio>
#include <memory>
#include <unordered_map>
#include <vector>

struct Block { int id; };

int main() {
    std::vector<std::unique_ptr<Block>> blocks;
    std::unordered_map<const Block *, int> weights;
    for (int i = 0; i < 3000; i++) {
        blocks.push_back(std::make_unique<Block>(Block{i}));  // here
        weights[blocks.back().get()] = i % 7;
    }
    std::vector<const Block *> heavy;
    for (auto &[block, weight] : weights)  // used
        if (weight > 5) heavy.push_back(block);
    for (const Block *block : heavy) std::printf("%d\n", block->id);
}
