#include <cstdio>
#include <string>
#include <vector>

struct Reader {
    std::vector<int> data;
    size_t at = 0;
    int next() { return data[at++]; }
};

struct Box { int width, height; };

static Box make_box(int width, int height) { return {width, height}; }
static int area(int a, int b) { return a * b; }

int main() {
    Reader in{{3, 4, 2, 640, 480, 1920, 1080}};
    int margin = area(in.next(), in.next());
    int count = in.next();
    std::vector<Box> boxes;
    for (int i = 0; i < count; i++)
        boxes.push_back(make_box(in.next(), in.next()));
    std::printf("margin %d\n", margin);
    for (const Box &box : boxes) {
        std::string shape = box.width > box.height ? "landscape" : "portrait";
        std::printf("%s, %d pixels\n", shape.c_str(), area(box.width, box.height));
    }
}
