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
    size_t letters = 0;
    for (Node *node : counted) letters += node->name.size();
    for (Node *node : printed)  // used
        std::printf("%s of %zu\n", node->name.c_str(), letters);
}
