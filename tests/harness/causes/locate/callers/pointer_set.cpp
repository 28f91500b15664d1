#include <cstdio>
#include <set>
#include <string>
#include <vector>

struct Node { std::string name; };

int main() {
    std::set<Node *> counted, printed;
    for (int i = 0; i < 6; i++) counted.insert(new Node{"harmless"});
    for (int i = 0; i < 6; i++) printed.insert(new Node{std::to_string(i)});  // here
    std::printf("%zu\n", counted.size());
    for (Node *node : printed) std::puts(node->name.c_str());
}
