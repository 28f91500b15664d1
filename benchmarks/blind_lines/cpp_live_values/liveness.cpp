#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <vector>

struct Value {
    std::string name;
    int width;
    std::vector<Value *> operands;
};

static int frame_size(const std::set<Value *> &live) {
    int bytes = 0;
    for (Value *value : live)
        bytes += value->width;
    return bytes;
}

static void emit_spills(const std::set<Value *> &live) {
    int slot = 0;
    for (Value *value : live) {
        std::cout << "  store " << value->name << ", [sp+" << slot << "]\n";
        slot += value->width;
    }
}

int main() {
    std::vector<std::unique_ptr<Value>> block;
    for (int i = 0; i < 7; i++) {
        block.push_back(std::make_unique<Value>(Value{"v" + std::to_string(i), 4 << i % 2, {}}));
        if (i)
            block[i]->operands.push_back(block[i - 1].get());
    }
    std::set<Value *> live;
    for (auto &value : block)
        live.insert(value->operands.begin(), value->operands.end());
    std::cout << "frame " << frame_size(live) << '\n';
    emit_spills(live);
}
