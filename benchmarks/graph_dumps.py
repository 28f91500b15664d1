"""Generated MLIR, LLVM IR and TVMScript of any size, and a bare scan of them.

    python benchmarks/graph_dumps.py A B

Each dump repeats a step with loads, arithmetic and a store, as an unrolled model does.
"""

import random
import re
import sys
from dataclasses import dataclass


@dataclass
class Plan:
    operations: int
    shuffled: bool = False
    """Other names, and another order of independent lines and of blocks or functions."""
    changed: bool = False

    def steps(self, template, *, operations=None):
        """The template for each step, in which $a is this step's value and $$a the last step's.

        Its lines that start with "~" are independent of one another.
        """
        rng, lines = random.Random(7), template.strip("\n").split("\n")
        count = self.operations // (operations or len(lines))
        free = [index for index, line in enumerate(lines) if line[0] == "~"]
        for step in range(1, count + 1):
            order = [line.lstrip("~") for line in lines]
            for to, line in zip(free, rng.sample([order[i] for i in free], len(free)), strict=True):
                order[to] = line if self.shuffled else order[to]
            text = "\n".join(order).replace("$#", str(step % 64)).replace("$N", str(step))
            if self.changed and step == count // 2:
                text = re.sub(r"mul(?=f| |tiply)|(?<= )\*", lambda m: _OTHER[m[0]], text, count=1)
            text = re.sub(r"\$\$(\w)", lambda m, step=step: self.name(m[1], step - 1), text)
            yield re.sub(r"\$(\w)", lambda m, step=step: self.name(m[1], step), text) + "\n"

    def name(self, letter, step):
        return f"{'w' if self.shuffled else 'v'}{letter}{step}"

    def in_any_order(self, parts):
        parts = list(parts)
        return "".join(random.Random(7).sample(parts, len(parts)) if self.shuffled else parts)


_OTHER = {"mul": "sub", "*": "-"}
_T = "tensor<64xf32, #blocked>"
_P = "tensor<64x!tt.ptr<f32>, #blocked>"


def triton(plan):
    step = f"""
~    %$a = tt.addptr %$$p, %o : {_P}, tensor<64xi32, #blocked> loc(#loc1)
~    %$c = arith.constant dense<$#.0> : {_T} loc(#loc1)
~    %$e = math.exp %$$h : {_T} loc(#loc1)
    %$x = tt.load %$a : {_P} loc(#loc1)
    %$m = arith.mulf %$x, %$c : {_T} loc(#loc1)
    %$h = arith.addf %$m, %$e : {_T} loc(#loc1)
    %$p = tt.addptr %$a, %o : {_P}, tensor<64xi32, #blocked> loc(#loc1)
    tt.store %$p, %$h : {_P} loc(#loc1)
"""
    inputs = f"%{plan.name('p', 0)}: {_P}, %{plan.name('h', 0)}: {_T}, %o: tensor<64xi32, #blocked>"
    head = "#blocked = #ttg.blocked<{sizePerThread = [1], order = [0]}>\nmodule {\n"
    body = "".join(plan.steps(step))
    return (
        f'{head}  tt.func @k({inputs}) {{\n{body}    tt.return\n  }}\n}}\n#loc1 = loc("k.py":1:1)\n'
    )


def mlir_loops(plan):
    step = """
  func.func @f$N(%m: memref<64xf32>, %s: f32, %n: index) -> f32 {
~    %$z = arith.constant 0 : index
~    %$o = arith.constant 1 : index
~    %$k = arith.constant $#.0 : f32
    %$r = scf.for %i = %$z to %n step %$o iter_args(%t = %s) -> (f32) {
      %$x = memref.load %m[%i] : memref<64xf32>
      %$y = arith.mulf %$x, %$k : f32
      %$e = math.tanh %$y : f32
      %$u = arith.addf %t, %$e : f32
      memref.store %$u, %m[%i] : memref<64xf32>
      scf.yield %$u : f32
    }
    return %$r : f32
  }
"""
    return f"module {{\n{plan.in_any_order(plan.steps(step, operations=12))}}}\n"


_LOOP = """
  br label %$l
$l:
  %$i = phi i64 [ 0, %$$d ], [ %$j, %$l ]
  %$s = phi float [ %$$t, %$$d ], [ %$t, %$l ]
~  %$a = getelementptr inbounds float, ptr %p, i64 %$i
~  %$j = add nuw nsw i64 %$i, 1
~  %$k = fadd float %$s, $#.000000e+00
  %$x = load float, ptr %$a, align 4
  %$t = fmul float %$x, %$k
  store float %$t, ptr %$a, align 4
  %$c = icmp eq i64 %$j, %n
  br i1 %$c, label %$d, label %$l
$d:
"""


def llvm_one_function(plan):
    head = f"define void @f(ptr %p, i64 %n, float %{plan.name('t', 0)}) {{\n{plan.name('d', 0)}:\n"
    text = "".join(plan.steps(_LOOP, operations=11)) + "  ret void\n"
    entry, *blocks = re.split(r"(?m)^(?=\w+:$)", text)
    return f"{head}{entry}{plan.in_any_order(blocks)}}}\n"


def llvm_many_functions(plan):
    step = f"define float @f$N(ptr %p, i64 %n, float %$$t) {{\n$$d:{_LOOP}  ret float %$t\n}}"
    return plan.in_any_order(plan.steps(step, operations=12))


def relax(plan):
    type = 'R.Tensor((8, 64), dtype="float32")'
    step = f"""
~            $a: {type} = R.matmul($$h, w, out_dtype="void")
~            $b: {type} = R.sigmoid($$h)
~            $c: {type} = R.add($$h, R.const($#.0, "float32"))
            $m: {type} = R.multiply($a, $b)
            $h: {type} = R.add($m, $c)
"""
    body = "".join(plan.steps(step)).replace("subtiply", "subtract")
    last = plan.name("h", plan.operations // 5)
    head = f"    @R.function\n    def main({plan.name('h', 0)}: {type}, w: R.Tensor) -> {type}:\n"
    tail = f"            R.output({last})\n        return {last}\n"
    return f"@I.ir_module\nclass Module:\n{head}        with R.dataflow():\n{body}{tail}"


def tir(plan):
    """Here an operation is a line, which holds several loads and sums."""
    step = """
    @T.prim_func
    def f$N($A: T.Buffer((8, 64), "float32"), $B: T.Buffer((8, 64), "float32")):
        T.func_attr({"tir.noalias": True})
        $S = T.alloc_buffer((8,))
        for i, k in T.grid(8, 64):
            with T.sblock("sum"):
                $i, $k = T.axis.remap("SR", [i, k])
                T.reads($A[$i, $k])
                T.writes($S[$i])
                $S[$i] = $S[$i] + $A[$i, $k] * T.float32($#.0)
        for i, k in T.grid(8, 64):
            $B[i, k] = T.exp($A[i, k]) / $S[i]
"""
    return f"@I.ir_module\nclass Module:\n{plan.in_any_order(plan.steps(step))}"


DUMPS = {
    "MLIR, one Triton kernel": triton,
    "MLIR, many functions": mlir_loops,
    "LLVM, one function": llvm_one_function,
    "LLVM, many functions": llvm_many_functions,
    "TVM, Relax": relax,
    "TVM, TIR": tir,
}
_NAME = re.compile(r"\b([vw][A-Za-z]\d+)\b")


def bare_form(text):
    """A scan of each line, a hash of it with the lines that it names, and a sort.

    It knows the generator's names, and checks no syntax, scope, effect or branch.
    """
    nodes, number = [], {}
    for line in text.split("\n"):
        parts = _NAME.split(line)
        names = parts[1::2]
        if names and (parts[0].strip() in ("", "%")):
            number[names.pop(0)] = len(nodes)
        nodes.append((tuple(parts[::2]), names))
    edges = [[number[name] for name in names if name in number] for _, names in nodes]
    own = [hash(label) for label, _ in nodes]
    hashes = [hash((own[n], *[own[m] for m in used])) for n, used in enumerate(edges)]
    order = sorted(range(len(nodes)), key=hashes.__getitem__)
    return [(hashes[n], len(edges[n])) for n in order]


if __name__ == "__main__":
    texts = []
    for path in sys.argv[1:]:
        with open(path) as file:
            texts.append(file.read())
    print(bare_form(texts[0]) == bare_form(texts[1]))
