"""Reads the body of one function, whose blocks are shown by indentation."""

from __future__ import annotations

import re
from collections.abc import Callable

from isoarch.errors import InputError
from isoarch.ir import Block, Node, Op, SSAValue, literal
from isoarch.readers.gained import LINKED_NAME
from isoarch.readers.limits import MAX_NESTING, MAX_NODES
from isoarch.readers.scan import QUOTED, excerpt
from isoarch.readers.source import Source
from isoarch.readers.tvm.statements import Compiler, Statement, parse
from isoarch.readers.tvm.syntax import BUFFER, DATAFLOW, DECORATOR

# Mostly the variables. A statement's form is reused only if its parse agrees.
_VARIABLE = re.compile(
    r"(?=[A-Za-z_])(?<![\w.\"])(?!(?:[TRI]|cls|Module|Tx|Axis)\.|(?:None|True|False|for|in|with|as|if|and|or|not"
    r"|range|metadata|return|assert)\b)([A-Za-z_]\w*+)(?!=[^=])"
)
_BLOCK_NAME = re.compile(r'with T\w?\.s?block\("([^"\\]*+)"')
_BRACKET = re.compile(rf"{QUOTED}|#.*+|[()\[\]{{}}]")
_ALIAS = re.compile(r"cls = (\w++)\s*+(?:#.*+)?")
_ELSE = re.compile(r"else\s*+:\s*+(?:#.*+)?")
_PRIVATE = re.compile(r"private=True,? ?")


def _name_sizes(function: Block) -> None:
    """An attribute such as `tir_var_upper_bound` finds a size by its name."""
    if not function.nodes or function.nodes[0].op.name != "size":
        return
    settings = [node.text for node in function.nodes if node.op.name.endswith(".func_attr")]
    strings = set(re.findall(r"""["'](\w++)["']""", " ".join(settings)))
    for node in function.nodes if strings else ():
        if node.op.name == "size" and node.text in strings:
            node.op = node.op._replace(attrs=(*node.op.attrs, (LINKED_NAME, node.text)))


class Lines:
    """A file's statements, and the forms of those seen so far."""

    def __init__(self, source: Source) -> None:
        self.source = source
        text = source.text
        if "\t" in text:
            text = re.sub(r"(?m)^[ \t]++", lambda margin: margin[0].expandtabs(4), text)
        self.raw = text.split("\n")
        self.index = 0
        self.operations = 0

    def peek(self) -> tuple[int, str]:
        """The indentation and text of the next line that says anything; -1 at the end."""
        raw = self.raw
        while self.index < len(raw):
            line = raw[self.index]
            text = line.lstrip()
            if text and text[0] != "#":
                return len(line) - len(text), text.rstrip()
            self.index += 1
        return -1, ""

    def take(self) -> str:
        """The next statement, without comments, with the lines that its brackets span."""
        parts, depth, start = [], 0, self.index
        while self.index < len(self.raw):
            line = self.raw[self.index]
            self.index += 1
            for token in _BRACKET.finditer(line):
                depth += (token[0] in "([{") - (token[0] in ")]}")
                line = line[: token.start()] if token[0][0] == "#" else line
            parts.append(line.strip())
            if depth <= 0:
                return " ".join(parts)
        raise self.source.error("a bracket is never closed. Is the file cut short?", start + 1)


class FunctionReader:
    """Reads the functions of one module, which share their forms of statements."""

    def __init__(
        self, lines: Lines, module: str, function: Callable[[str], SSAValue], sizes: dict[str, str]
    ) -> None:
        """`sizes` are the names that the file declares with `TypeVar`, with their bounds."""
        self.names: list[str] = []
        self._lines = lines
        self._module = module
        self._function = function
        self._sizes = sizes
        self._forms: dict[tuple[str, ...], Statement] = {}
        self._scope: dict[str, SSAValue] = {}
        self._outer: list[dict[str, SSAValue]] = []
        """The names of the blocks around this one. Each scope starts as a copy of the last."""
        self._body = Block()
        self._is_relax = False
        self._line = 0

    def read(self) -> tuple[str, bool, Block]:
        """From a decorator on: the function's name, whether it is private, and its body."""
        self._scope, self._outer = {}, []
        return self._definition(outermost=True)

    def _error(self, cause: str) -> InputError:
        return self._lines.source.error(cause, self._line)

    def _definition(self, *, outermost: bool) -> tuple[str, bool, Block]:
        lines = self._lines
        indent, _ = lines.peek()
        first = self._line = lines.index + 1
        decorator = lines.take()
        kind = DECORATOR.match(decorator)
        if kind is None or kind[1] or not lines.peek()[1].startswith("def "):
            raise self._error(f"expected a function and its decorator, found {excerpt(decorator)}")
        self._line = lines.index + 1
        statement, names, text = self._statement(lines.peek()[1])
        ((op, operands),) = statement.steps
        name = text[4:].partition("(")[0].strip()
        block = Block(name, line=self._line, text=text, hidden=op.hidden)
        if outermost:
            self._body, self._is_relax = block, bool(kind[3])
        block.attrs = (("kind", _PRIVATE.sub("", decorator).replace("()", "").replace(", )", ")")),)
        block.attrs += op.attrs
        self._open()
        for target in statement.targets:
            type = op.attr(str(len(block.inputs))) or ""
            value = block.add_input(names[target], BUFFER if "Buffer" in type else "", self._line)
            self._scope[value.name] = value
        sizes = [self._size(names[o]) if isinstance(o, int) else o for o in operands]
        if sizes:
            block.add(Op("expression"), [], sizes, self._line, text)
        self._suite(block, indent, None)
        self._close()
        if outermost:
            _name_sizes(block)
        last = block.nodes[-1] if block.nodes else None
        if last and last.op.name == "return":
            block.hidden = block.hidden or last.op.hidden
            block.nodes.pop()
            block.outputs, block.end_text = last.operands, last.text
            block.attrs += last.op.attrs
        elif kind[3]:
            raise self._error(f'the function {name} has no "return". Is it cut short?')
        block.line, block.end_line = first, self._line
        return name, "private=True" in decorator, block

    def _open(self) -> None:
        if len(self._outer) >= MAX_NESTING:
            raise self._error(f"blocks are nested more than {MAX_NESTING} deep")
        self._outer.append(self._scope)
        self._scope = self._scope.copy()

    def _close(self) -> None:
        self._scope = self._outer.pop()

    def _size(self, name: str) -> SSAValue:
        """A symbolic size belongs to the whole function, wherever it is first named."""
        if (value := self._scope.get(name)) is None:
            attrs = (("bound", self._sizes[name]),) if self._sizes.get(name) else ()
            (value,) = self._body.add(
                Op("size", attrs, ("",)), [name], [], self._line, name
            ).results
            self._body.nodes.insert(0, self._body.nodes.pop())
            for scope in (*self._outer[1:], self._scope):
                scope[name] = value
        return value

    def _value(self, name: str) -> SSAValue:
        if name not in self._sizes:
            raise self._error(f'the value "{name}" is not defined')
        return self._size(name)

    def _compile(self, text: str) -> Statement:
        with self._lines.source.blaming(lambda: self._line):
            return Compiler(self._module, self._function).statement(parse(text))

    def _statement(self, text: str) -> tuple[Statement, list[str], str]:
        """The statement that starts with this line, the variables in it, and its whole text."""
        lines, plain = self._lines, text
        if named := text[0] == "w" and _BLOCK_NAME.match(text):
            self.names.append(named[1])
            plain = text[: named.start(1)] + text[named.end(1) :]
        elif text.startswith("def "):
            plain = "@" + text.partition("(")[2]
        parts = _VARIABLE.split(plain)
        key = tuple(parts[::2])
        if statement := self._forms.get(key):
            lines.index += 1
            return statement, parts[1::2], text
        whole = lines.take()
        statement = self._compile(whole.replace(f'"{named[1]}"', '""', 1) if named else whole)
        if whole == text and statement.names == parts[1::2] and not statement.callee:
            self._forms[key] = statement
        return statement, statement.names, whole

    def _suite(self, block: Block, above: int, dataflow: SSAValue | None) -> None:
        """Read the statements that are indented further than `above`."""
        lines = self._lines
        indent, text = lines.peek()
        if indent <= above:
            raise self._error("the block that starts here is empty. Is the file cut short?")
        depth = indent
        while indent == depth:
            self._line = lines.index + 1
            if text[0] == "@":
                self._inner_function(block)
            elif text.startswith("cls = ") and (alias := _ALIAS.fullmatch(text)):
                if alias[1] != (self._module or alias[1]):
                    raise self._error(f'the module "{alias[1]}" is not defined')
                lines.index += 1
            else:
                self._run(block, *self._statement(text), indent, dataflow)
            indent, text = lines.peek()
        if indent > above:
            self._line = lines.index + 1
            raise self._error("the indentation matches no block above")
        if lines.operations > MAX_NODES:
            raise self._error(f"the graph has more than {MAX_NODES:,} operations")

    def _run(
        self,
        block: Block,
        statement: Statement,
        names: list[str],
        text: str,
        indent: int,
        dataflow: SSAValue | None,
    ) -> None:
        line, nodes, scope = self._line, block.nodes, self._scope
        if statement.callee and not self._scope.get(statement.callee):
            scope[statement.callee] = literal("")
        made: list[SSAValue] = []
        node = None
        for op, template in statement.steps:
            operands = []
            for each in template:
                if not isinstance(each, int):
                    operands.append(each)
                elif each < 0:
                    operands.append(made[~each])
                else:
                    operands.append(scope.get(names[each]) or self._value(names[each]))
            if dataflow:
                operands.append(dataflow)
            node = Node(op, operands, [], (), (), line, text, None)
            nodes.append(node)
            if op.types:
                made.append(SSAValue("", op.types[0], node))
                node.results.append(made[-1])
        self._lines.operations += len(statement.steps)
        if node is None:
            return
        targets = [names[target] for target in statement.targets]
        if statement.kind == "do":
            self._bind(block, node, targets)
        elif statement.kind == "def":
            raise self._error("a function without a decorator")
        elif statement.kind != "return":
            self._compound(block, node, targets, indent, dataflow)

    def _bind(self, block: Block, node: Node, targets: list[str]) -> None:
        if node.op.name == "R.output" and not node.op.attrs and len(node.operands) > 2:
            # It lists the outputs in the order of their bindings, which means nothing.
            *outputs, dataflow = block.nodes.pop().operands
            for value in outputs:
                block.add(node.op, [], [value, dataflow], node.line, node.text)
        for index, name in enumerate(targets):
            if index:
                node.results.append(SSAValue("", node.op.types[index], node, index))
            value = node.results[index]
            value.name = name
            earlier = None if self._is_relax and node.operands else self._scope.get(name)
            if earlier is None or earlier.literal is not None:
                self._scope[name] = value
            else:
                # TIR's printer never shadows a name, so this sets a variable, or declares a size.
                op = Op("expression" if earlier.node and earlier.node.op.name == "size" else "set")
                block.add(op, [], [earlier, value], node.line, node.text)

    def _compound(
        self, block: Block, node: Node, targets: list[str], indent: int, dataflow: SSAValue | None
    ) -> None:
        if node.op.name == f"with {DATAFLOW}":
            node.op, node.results = Op(DATAFLOW, (), ("",)), [SSAValue("", "", node)]
            self._suite(block, indent, node.results[0])
            return
        regions = [self._region(node.text, targets, indent)]
        following, text = self._lines.peek()
        if node.op.name == "if" and following == indent and _ELSE.fullmatch(text):
            self._line = self._lines.index + 1
            self._lines.index += 1
            regions.append(self._region(text, [], indent))
        node.blocks = regions
        # Both branches of Relax's `if` end by binding its result.
        ends = [region.nodes[-1].results for region in regions if region.nodes]
        if self._is_relax and len(ends) == 2 and all(ends) and ends[0][0].name == ends[1][0].name:
            for region, end in zip(regions, ends, strict=True):
                region.outputs = end[:1]
            node.op = node.op._replace(types=("",))
            node.results = [SSAValue(ends[0][0].name, "", node)]
            self._scope[node.results[0].name] = node.results[0]

    def _region(self, text: str, inputs: list[str], indent: int) -> Block:
        region = Block(line=self._line, text=text)
        self._open()
        for name in inputs:
            self._scope[name] = region.add_input(name, "", self._line)
        self._suite(region, indent, None)
        self._close()
        return region

    def _inner_function(self, block: Block) -> None:
        """Relax's local functions may call themselves, so the name is bound first."""
        lines = self._lines
        found = re.search(r"def (\w++)", " ".join(lines.raw[lines.index : lines.index + 2]))
        name = found[1] if found else ""
        (value,) = block.add(Op("function", (), ("",)), [name], [], self._line, "def").results
        self._scope[name] = value
        _, _, body = self._definition(outermost=False)
        block.add(Op("define"), [], [value], body.line, body.text).blocks = [body]
