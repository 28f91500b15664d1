#include <cstdio>
#include <string>
static int next_id;
struct Node { std::string text; Node(std::string a, std::string b) : text("(" + a + " " + b + ")") {} };
static std::string emit(const char *name) { return name + std::to_string(next_id++); }
static int weight(const char *s) {
    int total = 0;
    for (; *s; s++) total += *s; // here
    return total;
}
int main() {
    Node n(emit("a"), emit("b")); // here
    std::printf("%s\n", n.text.c_str());
    std::printf("%d\n", weight("cr\xc3\xa8me"));
}
