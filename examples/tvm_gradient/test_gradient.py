"""Does TVM's gradient pass add its terms in one order on every run?

    pip install apache-tvm
    isoarch run-matrix
    isoarch shake

Two runs may agree by luck, since the order can follow addresses. `shake` moves them on purpose.
"""

from model import Loss
from tvm import relax


def test_gradient(golden):
    module = relax.transform.Gradient("main")(Loss)
    golden.graph(module, name="relax")
    golden.graph(relax.transform.LegalizeOps()(module), name="tir")
