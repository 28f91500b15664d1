"""The classes of `print_readable`, and the list of submodules that `print(module)` starts with."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from isoarch.ir import Block, Op, SSAValue
from isoarch.readers.fx import code_form
from isoarch.readers.fx.function import CALL_MODULE, Function, Reading
from isoarch.readers.limits import MAX_NESTING
from isoarch.readers.scan import excerpt

CLASS = re.compile(r"\bclass ([^\n(]{1,500}+)\(torch\.nn\.Module\):[ \t]*+$", re.M)
SUBGRAPH = "subgraph"

WRAP = re.compile(r'[\w.]*wrap\("\w++"\)')
_NO_SUBMODULES = re.compile(r"(?:[A-Z]\w*+|<lambda>)\(\)")
_TREE_ROOT = re.compile(r"[\w<>.]\($")
_TREE_ENTRY = re.compile(r"\(([^()]++)\): (.*+)")


@dataclass(slots=True)
class Module:
    function: Function
    children: dict[str, Module] = field(default_factory=dict)
    used: bool = False

    def find(self, target: str) -> Module | None:
        if target in self.children:
            return self.children[target]
        head, _, rest = target.partition(".")
        return self.children[head].find(rest) if head in self.children else None

    def walk(self) -> list[Module]:
        modules = [self]
        for module in modules:
            modules += module.children.values()
        return modules


def next_line(reading: Reading, index: int) -> int:
    """The first line from here that is not blank, a comment or a `wrap("name")`."""
    lines = reading.lines
    while index < len(lines):
        text = lines[index].strip()
        if text and text[0] != "#" and not WRAP.fullmatch(text):
            break
        index += 1
    return index


def _indent(line: str) -> int:
    line = line.expandtabs(4)
    return len(line) - len(line.lstrip())


def read_class(reading: Reading, index: int, name: str) -> tuple[Module, int]:
    """Read a class with those inside it. Returns it, and the index of the next line."""
    root, index = _class(reading, index, name, "", 0)
    modules = root.walk()
    for module in modules:
        _link(module)
    for module in modules:
        _keep_unused(module)
    for module in modules[1:]:
        root.function.names += module.function.names
        root.function.targets |= module.function.targets
    return root, index


def _class(reading: Reading, index: int, name: str, path: str, depth: int) -> tuple[Module, int]:
    lines, error = reading.lines, reading.source.error
    if depth >= MAX_NESTING:
        raise error(f"classes are nested more than {MAX_NESTING} deep", index + 1)
    start = next_line(reading, index + 1)
    if start == len(lines) or not code_form.HEADER.match(lines[start].strip()):
        raise error(f'expected "def forward" in the class {excerpt(name)}', index + 1)
    function, index = code_form.read_code(reading, start, name if path else "", path)
    function.names.append(name)
    module = Module(function)
    while (inner := next_line(reading, index)) < len(lines):
        text = lines[inner].strip()
        if not text.startswith("class ") or _indent(lines[inner]) < _indent(lines[start]):
            break
        match = CLASS.match(text)
        if match is None:
            raise error(
                f'expected "class NAME(torch.nn.Module):", found {excerpt(text)}', inner + 1
            )
        child = match[1]
        if child in module.children:
            raise error(f"the class {excerpt(child)} is defined twice", inner + 1)
        module.children[child], index = _class(reading, inner, child, f"{path}{child}.", depth + 1)
    return module, index


def _link(module: Module) -> None:
    """Put each submodule's graph in place of its name.

    `cond(p, true_graph, …)` is what runs a graph, not the `get_attr` that fetches it. So the
    graph goes to each node that takes it, where its effects then count.
    """
    function = module.function
    fetched: dict[SSAValue, Block] = {}
    for target, node in function.references:
        child = module.find(target)
        if child is None:
            continue
        child.used = True
        function.names.append(target)
        attrs = tuple(pair for pair in node.op.attrs if pair[0] != "target")
        hidden = node.op.attr("hidden") is not None
        if node.op.name == CALL_MODULE:
            node.op = node.op._replace(attrs=attrs, hidden=hidden)
            node.blocks = [child.function.block]
        else:
            node.op = Op(SUBGRAPH, attrs, node.op.types, hidden)
            fetched[node.results[0]] = child.function.block
    taken: set[SSAValue] = set()
    for node in function.block.nodes if fetched else ():
        if graphs := [value for value in node.operands if value in fetched]:
            node.blocks = [*node.blocks, *(fetched[value] for value in graphs)]
            taken.update(graphs)
    for value, block in fetched.items():
        if value not in taken and value.node is not None:
            value.node.blocks = [block]


def _keep_unused(module: Module) -> None:
    for name, child in module.children.items():
        if not child.used:
            block = child.function.block
            text = f"class {name}(torch.nn.Module):"
            module.function.block.add(Op(SUBGRAPH), [], [], block.line, text).blocks = [block]


def describe_submodules(function: Function, floor: int) -> None:
    """Give each `call_module` the `repr` that is printed for it above the function, if any.

    A `repr` tells ReLU from Tanh, but shows no weights, so the node stays hidden.
    """
    source = function.reading.source
    described = _tree(function.reading, floor, function.block.line - 1)
    for target, node in function.references if described else ():
        if target in described:
            line, texts = described[target]
            node.op = node.op._replace(attrs=(*node.op.attrs, ("repr", " ".join(texts))))
            node.text += f"  # {' '.join(texts)}"
            source.consume_lines(line, line + len(texts) - 1)


def _tree(reading: Reading, floor: int, end: int) -> dict[str, tuple[int, list[str]]]:
    """The first line and the `repr` of each submodule. The root's class is a banner."""
    lines = reading.lines
    while end > floor and (not (last := lines[end - 1].strip()) or WRAP.fullmatch(last)):
        end -= 1
    if end > floor and _NO_SUBMODULES.fullmatch(lines[end - 1].strip()):
        reading.source.consume_lines(end, end)
    if end == floor or lines[end - 1].strip() != ")":
        return {}
    start = end - 1
    while start > floor and _indent(lines[start - 1]) > _indent(lines[end - 1]):
        start -= 1
    if start == floor or not _TREE_ROOT.search(lines[start - 1].rstrip()):
        return {}
    if _NO_SUBMODULES.fullmatch(lines[start - 1].strip() + ")"):
        reading.source.consume_lines(start, start)
    parts: dict[str, tuple[int, list[str]]] = {}
    around: list[tuple[int, str]] = []
    for number, line in enumerate(lines[start : end - 1], start + 1):
        entry = _TREE_ENTRY.fullmatch(line.strip())
        while around and _indent(line) < around[-1][0] + bool(entry):
            around.pop()
        for _, path in around:
            parts[path][1].append(line.strip())
        if entry and len(around) < MAX_NESTING:
            path = f"{around[-1][1]}.{entry[1]}" if around else entry[1]
            parts[path] = number, [entry[2]]
            around.append((_indent(line), path))
    return parts
