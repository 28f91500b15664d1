// A graph builder in miniature. Each operator appends a node as it is called, and C++ leaves the
// order in which an expression's operands are evaluated to the compiler.
#include <cstdio>
#include <string>
#include <vector>

struct Value {
  std::string name;
};

static std::vector<std::string> nodes;

static Value emit(const std::string& type, const std::string& call) {
  Value result{"%" + std::to_string(nodes.size())};
  nodes.push_back(result.name + " : " + type + " = " + call);
  return result;
}

static Value constant(int number) {
  return emit("int", "prim::Constant[value=" + std::to_string(number) + "]()");
}

static Value operator*(const Value& a, const Value& b) {
  return emit("Float(3, 20)", "aten::mul(" + a.name + ", " + b.name + ")");
}

static Value operator-(int a, const Value& b) {
  Value minuend = constant(a);
  Value scale = constant(1);
  return emit("Float(3, 20)", "aten::rsub(" + b.name + ", " + minuend.name + ", " + scale.name + ")");
}

static Value sigmoid_backward(const Value& grad, const Value& out) {
  return grad * out * (1 - out);
}

int main() {
  Value result = sigmoid_backward(Value{"%grad"}, Value{"%out"});
  std::puts("graph(%grad : Float(3, 20), %out : Float(3, 20)):");
  for (const std::string& node : nodes) std::printf("  %s\n", node.c_str());
  std::printf("  return (%s)\n", result.name.c_str());
}
