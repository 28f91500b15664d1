import numpy as np

import isoarch_kernels as ik

GRAPH = """\
graph(%x : Float(4), %c : bool):
  %k : float = prim::Constant[value=-0.]()
  %y : Float(4) = prim::If(%c)
    block0():
      %a : Float(4) = aten::mul(%x, %k)
      -> (%a)
    block1():
      -> (%x)
  return (%y)
"""


def test_values(golden, target):
    golden.graph(GRAPH)
    golden.text(f"on {target.name}\r\n\ttab, é \n")
    golden.array({"f": np.float32([0.1, -0.0, np.nan]), "n": (7, "a b"), "z": 1j}, name="Small")
    golden.array(np.arange(5000, dtype=np.int16) % 7, name="packed")
    golden.trace(ik.jit(lambda x: x * x), np.float32([3]))
