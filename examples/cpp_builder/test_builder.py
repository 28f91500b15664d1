"""The fault that PyTorch met on ppc64le: one C++ expression, two orders of its nodes."""


def test_sigmoid_backward(golden, target):
    builder = target.compile(["builder.cpp"], flags=["-O2"])
    golden.graph(target.run([builder], check=True).stdout)
