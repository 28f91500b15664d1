"""Generated TorchScript graphs of any size, for graph_compare.py."""

import random

TENSOR = "Float(3, 20)"
INPUTS = ("x", "h", "c", "w", "u")
UNARY = ("aten::tanh", "aten::sigmoid", "aten::neg", "aten::exp", "aten::relu")


class Program:
    """Nodes are (results, type, operation, operands)."""

    def __init__(self):
        self.nodes = []
        self.outputs = []

    def add(self, op, *operands, results=1, type=TENSOR):
        names = [f"v{len(self.nodes)}_{index}" for index in range(results)]
        self.nodes.append((names, type, op, list(operands)))
        return names if results > 1 else names[0]

    def one(self):
        return self.add("prim::Constant[value=1]", type="int")


def recurrent(size, *, labelled=False):
    """An unrolled LSTM. With `labelled`, a step's number is an attribute, not an operand."""
    p = Program()
    h, c, one = "h", "c", p.one()
    while len(p.nodes) < size:
        if labelled:
            x = p.add(f"aten::select[dim=1, index={len(p.nodes) // 14}]", "x")
        else:
            step = p.add(f"prim::Constant[value={len(p.nodes) // 15}]", type="int")
            x = p.add("aten::select", "x", one, step)
        gates = p.add("aten::add", p.add("aten::mm", x, "w"), p.add("aten::mm", h, "u"), one)
        i, f, g, o = p.add("prim::ConstantChunk[chunks=4, dim=1]", gates, results=4)
        kept = p.add("aten::mul", p.add("aten::sigmoid", f), c)
        new = p.add("aten::mul", p.add("aten::sigmoid", i), p.add("aten::tanh", g))
        c = p.add("aten::add", kept, new, one)
        h = p.add("aten::mul", p.add("aten::sigmoid", o), p.add("aten::tanh", c))
    p.outputs = [h, c]
    return p


def chain(size):
    p = Program()
    value = "x"
    for index in range(size):
        value = p.add("aten::mul", value, "w") if index % 6 == 5 else p.add(UNARY[index % 6], value)
    p.outputs = [value]
    return p


def symmetric(size):
    """Identical branches, added up in a balanced tree."""
    p = Program()
    one = p.one()
    level = [
        p.add("aten::mul", p.add("aten::tanh", p.add("aten::neg", "x")), "w")
        for _ in range(size // 4)
    ]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [p.add("aten::add", a, b, one) for a, b in pairs] + level[len(level) & ~1 :]
    p.outputs = level
    return p


def dead(size):
    """Nearly all nodes are unused, in small pieces that look alike."""
    p = chain(12)
    while len(p.nodes) < size:
        shared = p.add("aten::neg", "x")
        p.add("aten::mul", p.add("aten::exp", shared), "w")
        p.add("aten::tanh", shared)
    return p


SHAPES = {"recurrent": recurrent, "long chain": chain, "symmetric": symmetric, "dead nodes": dead}


def change_one(program):
    """Replace the first tanh past the middle."""
    nodes = program.nodes
    index = next(i for i in range(len(nodes) // 2, len(nodes)) if nodes[i][2] == "aten::tanh")
    nodes[index] = (*nodes[index][:2], "aten::sin", nodes[index][3])
    return program


def swap_one(program):
    """Swap the factors of the first product past the middle."""
    nodes = program.nodes
    next(node for node in nodes[len(nodes) // 2 :] if node[2] == "aten::mul")[3].reverse()
    return program


def shuffled(nodes, rng):
    """A random order in which each node follows its operands."""
    maker = {name: index for index, node in enumerate(nodes) for name in node[0]}
    users = [[] for _ in nodes]
    waiting = [0] * len(nodes)
    for index, node in enumerate(nodes):
        for operand in node[3]:
            if operand in maker:
                users[maker[operand]].append(index)
                waiting[index] += 1
    ready = [index for index, count in enumerate(waiting) if not count]
    while ready:
        pick = rng.randrange(len(ready))
        ready[pick], ready[-1] = ready[-1], ready[pick]
        index = ready.pop()
        yield nodes[index]
        for user in users[index]:
            waiting[user] -= 1
            if not waiting[user]:
                ready.append(user)


def text(program, seed=None):
    """With a seed, the nodes are shuffled and renumbered."""
    nodes = program.nodes if seed is None else shuffled(program.nodes, random.Random(seed))
    names = {name: f"%{name}" for name in INPUTS}
    lines = ["graph(" + ",\n      ".join(f"%{name} : {TENSOR}" for name in INPUTS) + "):"]
    for results, type, op, operands in nodes:
        for name in results:
            names[name] = f"%{len(names) + (seed or 0)}"
        defined = ", ".join(f"{names[name]} : {type}" for name in results)
        lines.append(f"  {defined} = {op}({', '.join(names[name] for name in operands)})")
    lines.append(f"  return ({', '.join(names[name] for name in program.outputs)})")
    return "\n".join(lines) + "\n"
