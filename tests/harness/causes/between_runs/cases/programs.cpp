#include <dirent.h>

#include <cstdio>
#include <ctime>
#include <map>
#include <random>
#include <set>
#include <string>
#include <unordered_set>

struct Node { int id; };
struct Wide : Node { char more[200]; };

template <class Set> void terms(int count) {
    Set nodes;
    for (int i = 0; i < count; i++) nodes.insert(new Node{i});
    for (Node *node : nodes) printf("+ g%d ", node->id);
}

extern "C" int order_in_a_library() {
    std::map<Node *, int> nodes;
    for (int i = 1; i <= 4; i++) nodes[new Node{i}] = i;
    int digits = 0;
    for (auto &entry : nodes) digits = 10 * digits + entry.second;
    return digits;
}

int main(int, char **argv) {
    std::string what = argv[1];
    if (what == "unordered") terms<std::unordered_set<Node *>>(8);
    if (what == "ordered") terms<std::set<Node *>>(4);
    if (what == "sizes")
        for (Node *node : std::set<Node *>{new Node{0}, new Wide{{1}}, new Node{2}, new Wide{{3}}})
            printf("%d ", node->id);
    if (what == "by-id") {
        std::map<int, Node *> nodes;
        for (int i = 0; i < 8; i++) nodes[i] = new Node{i};
        for (auto &entry : nodes) printf("%d ", entry.second->id);
    }
    if (what == "device") printf("%u", std::random_device()());
    if (what == "year") printf("%ld", (long)time(nullptr) / 31557600);
    if (what == "list")
        for (DIR *folder = opendir(argv[2]); dirent *entry = readdir(folder);) puts(entry->d_name);
}
