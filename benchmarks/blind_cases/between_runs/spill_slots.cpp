// Gives each live value a stack slot, walking a set keyed by pointer.
#include <cstdio>
#include <set>

struct Value {
    const char *name;
    int bytes;
};

int main() {
    const char *names[] = {"acc", "bias", "index", "limit", "scale", "tmp"};
    std::set<Value *> live;
    for (int i = 0; i < 6; i++) live.insert(new Value{names[i], i % 2 ? 8 : 4});
    int offset = 0;
    for (Value *value : live) {
        std::printf("%s at sp+%d\n", value->name, offset);
        offset += value->bytes;
    }
}
