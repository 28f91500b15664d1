"""Small TorchScript programs for tests: written by hand, or random with an oracle of their own."""

import copy
import itertools
from dataclasses import dataclass, field

import networkx as nx

import isoarch

TENSOR = "Float(4)"


def graph(body, type=TENSOR):
    """`a = neg(x); b = mul(a, y); return b` as a dump with the inputs x, y and z.

    A result has `type`, unless it is written `a:int`. `k:int = 1` is a constant.
    """
    lines = [f"graph(%x : {type}, %y : {type}, %z : {type}):"]
    for statement in map(str.strip, body.split(";")):
        if statement.startswith("return"):
            lines.append(f"  return ({_values(statement[6:])})")
            continue
        results, _, call = statement.rpartition(" = ")
        op, bracket, operands = call.removesuffix(")").partition("(")
        op = op if "::" in op else f"aten::{op}" if bracket else f"prim::Constant[value={op}]"
        named = [result.partition(":") for result in results.split(", ") if result]
        defined = ", ".join(f"%{name} : {own or type}" for name, _, own in named)
        lines.append(f"  {defined} = {op}({_values(operands)})")
    return "\n".join(lines) + "\n"


def fx_code(*lines, inputs="x, y"):
    """Statements as `GraphModule.code` prints them."""
    return f"def forward(self, {inputs}):\n" + "".join(f"    {line}\n" for line in lines)


def _values(names):
    return ", ".join(f"%{name.strip()}" for name in names.split(",") if name.strip())


def verdict(a, b, type=TENSOR):
    """The verdict on two bodies, which must be the same in both directions."""
    forward = isoarch.compare(graph(a, type), graph(b, type)).verdict
    assert isoarch.compare(graph(b, type), graph(a, type)).verdict == forward
    return forward


@dataclass(eq=False)
class Step:
    op: str
    operands: list
    types: list
    attrs: str = ""
    blocks: list = field(default_factory=list)


@dataclass(eq=False)
class Body:
    """An operand is (step, result), or ("input", position)."""

    steps: list
    outputs: list


PURE = {"aten::neg": 1, "aten::mul": 2, "aten::div": 2, "aten::maximum": 2}
VIEWS = {"aten::t": 1, "prim::ConstantChunk": 1}
WRITES = {"aten::neg_": 1, "aten::mul_": 2}
CHAINED = {"aten::rand_like": 1, "prim::Print": 1, "custom::op": 1}
ARITY = {**PURE, **VIEWS, **WRITES, **CHAINED}
RESULTS = {"prim::Print": 0, "prim::ConstantChunk": 2}
INPUTS = [("input", index) for index in range(3)]


def random_body(rng, ops, size, outer=INPUTS, depth=0, type=TENSOR):
    values, steps = list(outer), []
    for _ in range(size):
        op = rng.choice(ops)
        if op == "prim::Constant":
            step = Step(op, [], ["float"], f"[value={rng.choice(['0.', '-0.', '1.5'])}]")
        elif op == "prim::If":
            inner = [name for name in ops if depth < 1 or name != op]
            blocks = [random_body(rng, inner, rng.randrange(3), values, depth + 1) for _ in "ab"]
            step = Step(op, [rng.choice(values)], [type], blocks=blocks)
        else:
            step = Step(op, rng.choices(values, k=ARITY.get(op, 2)), [type] * RESULTS.get(op, 1))
        steps.append(step)
        values += [(step, index) for index in range(len(step.types))]
    return Body(steps, rng.choices(values, k=1 if depth else rng.randint(1, 3)))


def all_steps(body):
    for step in body.steps:
        yield step
        for block in step.blocks:
            yield from all_steps(block)


def all_bodies(body):
    return [body, *(block for step in all_steps(body) for block in step.blocks)]


def render(body, rng=None, type=TENSOR):
    """With `rng`, names are random."""
    numbers = iter(rng.sample(range(1000), 1000) if rng else range(1000))
    names = {value: f"%v{next(numbers)}" for value in INPUTS}

    def lines(body, indent, ending):
        for step in body.steps:
            names.update({(step, i): f"%v{next(numbers)}" for i in range(len(step.types))})
            defined = ", ".join(f"{names[step, i]} : {t}" for i, t in enumerate(step.types))
            used = ", ".join(names[value] for value in step.operands)
            yield f"{indent}{defined} = {step.op}{step.attrs}({used})"
            for index, block in enumerate(step.blocks):
                yield f"{indent}  block{index}():"
                yield from lines(block, indent + "    ", "->")
        yield f"{indent}{ending} ({', '.join(names[value] for value in body.outputs)})"

    header = f"graph({', '.join(f'{names[value]} : {type}' for value in INPUTS)}):"
    return "\n".join([header, *lines(body, "  ", "return")]) + "\n"


def _inside(step):
    return [step, *(inner for block in step.blocks for inner in all_steps(block))]


def _is_tensor(value):
    return value[0] == "input" or value[0].types[value[1]] != "float"


def conflicts(body):
    """Every pair of steps that must keep their order, found by brute force."""
    sharing = nx.Graph(itertools.pairwise(INPUTS))
    for step in all_steps(body):
        results = [(step, index) for index in range(len(step.types))]
        shared = []
        if step.op in VIEWS or step.op in WRITES:
            shared = step.operands[:1] + results
        elif step.op == "prim::If":
            shared = step.operands + results + [block.outputs[0] for block in step.blocks]
        elif step.op == "custom::op":
            shared = step.operands + results + INPUTS
        sharing.add_nodes_from(results)
        sharing.add_edges_from(itertools.pairwise(filter(_is_tensor, shared)))
    storage = {v: i for i, group in enumerate(nx.connected_components(sharing)) for v in group}

    def touches(step):
        reads, writes = set(), set()
        for inner in _inside(step):
            reads |= {storage[value] for value in inner.operands if _is_tensor(value)}
            reads |= {"custom::op"} if inner.op != "prim::Constant" else set()
            writes |= {inner.op} if inner.op in CHAINED else set()
            if inner.op in WRITES and _is_tensor(inner.operands[0]):
                writes.add(storage[inner.operands[0]])
        return reads | writes, writes

    pairs = []
    for block in all_bodies(body):
        for first, second in itertools.combinations(block.steps, 2):
            (all_a, writes_a), (all_b, writes_b) = touches(first), touches(second)
            if writes_a & all_b or writes_b & all_a:
                pairs.append((first, second))
    return pairs


def shuffle(body, rng, *, mind_effects=True):
    """A copy in a random order that keeps values above their uses."""
    body = copy.deepcopy(body)
    fixed = conflicts(body) if mind_effects else []
    for block in all_bodies(body):
        order = nx.DiGraph()
        order.add_nodes_from(block.steps)
        for step in block.steps:
            used = [value for inner in _inside(step) for value in inner.operands]
            used += [v for inner in _inside(step) for b in inner.blocks for v in b.outputs]
            order.add_edges_from((maker, step) for maker, _ in used if maker in block.steps)
        order.add_edges_from(pair for pair in fixed if pair[0] in block.steps)
        priority = {step: rng.random() for step in block.steps}
        block.steps = list(nx.lexicographical_topological_sort(order, priority.get))
    return body


def mutate(body, rng):
    """A copy with one edge, attribute, type or constant bit changed, perhaps to no effect."""
    body = copy.deepcopy(body)
    block = rng.choice(all_bodies(body))
    position = rng.randrange(len(block.steps) + 1)
    visible = INPUTS + [(s, i) for s in block.steps[:position] for i in range(len(s.types))]
    if position == len(block.steps):
        block.outputs[rng.randrange(len(block.outputs))] = rng.choice(visible)
        return body
    step, kind = block.steps[position], rng.random()
    if step.op == "prim::Constant":
        step.attrs = f"[value={rng.choice(['0.', '-0.', '1.5', '1.5000000000000002'])}]"
    elif kind < 0.1:
        step.attrs = "[dim=1]"
    elif kind < 0.2 and step.types:
        step.types[0] = "Double(4)"
    elif kind < 0.5:
        step.operands.reverse()
    else:
        step.operands[rng.randrange(len(step.operands))] = rng.choice(visible)
    return body


def network(body, *, commuting=()):
    """The program for networkx, with an edge for every conflict."""
    result = nx.DiGraph()

    def link(source, target, label):
        known = result.edges[source, target]["labels"] if result.has_edge(source, target) else []
        result.add_edge(source, target, labels=sorted([*known, str(label)]))

    def use(value, user, port):
        link(value if value[0] == "input" else value[0], user, (port, value[1]))

    result.add_nodes_from((value, {"label": value}) for value in INPUTS)
    for block in all_bodies(body):
        result.add_node(block, label="body" if block is body else "block")
        for port, value in enumerate(block.outputs):
            use(value, block, port)
        for step in block.steps:
            result.add_node(step, label=(step.op, step.attrs, step.types))
            link(step, block, "in")
            for port, value in enumerate(step.operands):
                use(value, step, "any" if step.op in commuting else port)
            for port, inner in enumerate(step.blocks):
                link(inner, step, ("block", port))
    for first, second in conflicts(body):
        link(first, second, "before")
    return result


def isomorphic(a, b, **options):
    return nx.is_isomorphic(network(a, **options), network(b, **options), dict.__eq__, dict.__eq__)
