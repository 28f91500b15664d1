"""Reads the Python that `GraphModule.code` and `print_readable` print."""

from __future__ import annotations

import json
import re

from isoarch.capture.live_fx_notation import CAPTURED
from isoarch.errors import InputError
from isoarch.ir import Hidden, Node, SSAValue, literal
from isoarch.readers.fx.expressions import (
    NAME,
    Cursor,
    statement_at,
)
from isoarch.readers.fx.function import (
    CALL_MODULE,
    METHOD,
    Argument,
    Function,
    Reading,
    container,
    leaf,
    normal_type,
)
from isoarch.readers.fx.operations import (
    INFIX,
    MODULES,
    either,
    function_target,
    read_assignment,
    read_update,
)
from isoarch.readers.scan import excerpt

HEADER = re.compile(r"def \w++\s*+\(\s*+(?:self\b|$)")

_PLAIN = re.compile(
    r'((\w++)(?:: "([^"]*+)")? = ([^\W\d]\w*+)'
    rf"(?:([\w.]*+)\(([^;#]*)\)|\[(\w++|\([^;#]*\))\]| ({either(INFIX)}) ([\w.]++)))"
    r"(?:;  (?>(?:\w++ = )+)None)?"
)
_FREED = re.compile(r"(?>(?:\w++\s*+=\s*+)+)None\b")
_RESULTS = re.compile(r"(?>(?:\w++\s*+,\s*+)+)(?:\w++\s*+)?=(?!=)")
_RESULT = re.compile(r"\w++\s*+(?::|=(?!=))")
_RETURN = re.compile(r"return\b")
_SELF = re.compile(r"self\b")
_FLATTEN = re.compile(r"fx_pytree\.tree_flatten_spec\(|pytree\.tree_leaves\(")
_IN_SPEC = re.compile(r",\s*+self\._in_spec")
_OUT_SPEC = re.compile(r",\s*+self\._out_spec\s*+\)")
_UNBOX = re.compile(r"(\w++) = next\(args_iter\)")
_SOURCE = re.compile(r"File: (.{1,1000}?:\d++)(?: in |,|$)")
_PROFILER = re.compile(
    r"_rf\w*+ = torch\._C\._profiler\._RecordFunctionFast\('## \w++ ##'\); _rf\w*+\.__enter__\(\)"
    r"|_rf\w*+\.__exit__\(None, None, None\)"
)


def read_code(reading: Reading, index: int, name: str = "", path: str = "") -> tuple[Function, int]:
    """Read the function whose `def` is at this line. Returns it, and the next line's index."""
    function = Function(reading, index, name, path)
    return function, _Body(function).read(index)


def _encodable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def _arguments(function: Function, args: str, kwargs: str) -> list[Argument]:
    return Cursor(function, args).arguments("")


class _Body:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._values = function.values
        self._declared: dict[str, str] = {}
        self._captured: dict[str, str] | None = None
        self._boxed = False

    def read(self, index: int) -> int:
        function, values = self._function, self._values
        lines, plain = function.reading.lines, _PLAIN.fullmatch
        text, index = statement_at(function, index)
        self._header(Cursor(function, text))
        while index < len(lines):
            text = lines[index].strip()
            index += 1
            if not text:
                continue
            if text[0] == "#":
                self._comment(text)
                continue
            function.line = index
            if not index & 0xFFFF:
                function.check_size(len(function.block.nodes))
            match = plain(text)
            if match and self._captured is None and (value := self._plain(match)):
                values[value.name] = value
                continue
            function.text = text
            if text.startswith('"""'):
                index = self._skip_metadata(index - 1)
            elif not self._convention(text):
                text, index = statement_at(function, index - 1)
                if self._statements(Cursor(function, text)):
                    return index
        raise function.cut_short()

    def _header(self, cursor: Cursor) -> None:
        function = self._function
        function.block.text = " ".join(cursor.text.split())
        cursor.expect("def")
        if (name := cursor.name()) != "forward":
            function.names.append(name)
        cursor.expect("(")
        if not cursor.match(_SELF):
            raise cursor.expected('"self"')
        cursor.annotation()
        while cursor.take(",") and not cursor.peek(")"):
            self._parameter(cursor)
        cursor.expect(")")
        if cursor.take("->"):
            function.set("result type", normal_type(cursor.type()))
        cursor.expect(":")
        cursor.finish()

    def _parameter(self, cursor: Cursor) -> None:
        function = self._function
        stars = "**" if cursor.take("**") else "*" if cursor.take("*") else ""
        if stars == "*" and cursor.peek(","):
            function.set("keywords from", str(len(function.block.inputs)))
            return
        name = cursor.name()
        if name in self._values:
            raise function.error(f'the value "{name}" is defined twice')
        value = function.input(name, cursor.annotation())
        if stars:
            function.set(f"variadic {value.index}", stars)
        if cursor.take("="):
            function.default(value, cursor.operand())
        self._values[name] = value

    def _comment(self, text: str) -> None:
        if match := _SOURCE.search(text):
            self._function.source = match[1]
        elif "No stacktrace found" in text:
            self._function.source = None

    def _skip_metadata(self, index: int) -> int:
        """`FX_GRAPH_SHOW_META` puts each node's metadata above it, between lines of quotes."""
        lines = self._function.reading.lines
        if lines[index].strip() == '"""':
            for end in range(index + 1, len(lines)):
                if lines[end].strip() == '"""':
                    return end + 1
        raise self._function.error('expected a line with only """ at each end of the metadata')

    def _plain(self, match: re.Match[str]) -> SSAValue | None:
        """The commonest statements, without a cursor. None leaves it to the full grammar."""
        function = self._function
        function.text, name, type, root, members, args, item, symbol, right = match.groups("")
        if item:
            target, args = "operator.getitem", f"{root}, {item}"
        elif symbol:
            target, args = INFIX[symbol], f"{root}, {right}"
        elif root == "self" and members:
            target = CALL_MODULE
        elif root in ("self", "getattr", "next", "iter"):
            return None
        elif not members or (root in MODULES and root not in self._values):
            target = function_target(root + members)
        elif root in self._values and members.count(".") == 1:
            target, args = METHOD + members[1:], f"{root}, {args}" if args else root
        else:
            return None
        try:
            value = function.call(name, type, target, args, "", _arguments)
        except InputError:
            return None
        if target == CALL_MODULE and value.node is not None:
            function.point(value.node, members[1:])
        return value

    def _convention(self, text: str) -> bool:
        """Lines that are no node: boxed arguments, profiler marks, and what capture adds."""
        function = self._function
        if text == "args_iter = iter(args_list)" and self._only_parameter_is_a_box():
            self._boxed = True
            self._replace_inputs([])
        elif self._boxed and (match := _UNBOX.fullmatch(text)):
            self._values[match[1]] = function.input(match[1])
        elif self._boxed and text == "args_list.clear()":
            self._boxed = False
        elif text.startswith(CAPTURED):
            self._captured = self._description(text.removeprefix(CAPTURED))
        else:
            return _PROFILER.fullmatch(text) is not None
        return True

    def _only_parameter_is_a_box(self) -> bool:
        return list(self._values) == ["args_list"] and not self._function.block.nodes

    def _description(self, text: str) -> dict[str, str]:
        try:
            found = json.loads(text)
        except ValueError:
            found = None
        if not isinstance(found, dict) or not all(isinstance(v, str) for v in found.values()):
            raise self._function.error(f"expected a JSON object of strings, found {excerpt(text)}")
        return {_encodable(key): _encodable(value) for key, value in found.items()}

    def _statements(self, cursor: Cursor) -> bool:
        """Read one line. Returns whether it ends the function."""
        function = self._function
        function.text = " ".join(cursor.text.split())
        if cursor.match(_RETURN):
            self._return(cursor)
            return True
        while not cursor.at_end():
            count, start = len(function.block.nodes), cursor.skip()
            self._statement(cursor)
            for node in function.block.nodes[count:]:
                node.text = " ".join(cursor.text[start : cursor.position].split("\n")).strip()
                self._describe(node)
            while (separated := cursor.take(";")) and cursor.match(_FREED):
                pass
            if not separated:
                cursor.finish()
        return False

    def _describe(self, node: Node) -> None:
        """Give a node what capture found out about its target."""
        captured, self._captured = self._captured, None
        if captured is None:
            return
        attrs = node.op.attrs
        if "anonymous" in captured and (target := node.op.attr("target")) is not None:
            self._function.names.append(target)
            attrs = attrs[1:]
        hidden: Hidden | bool = "hidden" in captured or node.op.attr("hidden") is not None
        if "code" in captured:
            # An argument may still be hidden.
            hidden = Hidden.CODE if hidden else node.op.hidden == Hidden.DATA
        node.op = node.op._replace(attrs=(*attrs, *sorted(captured.items())), hidden=hidden)
        node.text += "  # " + ", ".join(f"{k.lstrip('.')}={v}" for k, v in captured.items())

    def _return(self, cursor: Cursor) -> None:
        function = self._function
        if cursor.take("pytree.tree_unflatten("):
            if cursor.take("self._out_shuffle_graph("):
                arguments = cursor.arguments(")")
                node = function.refer(["result"], "", CALL_MODULE, "_out_shuffle_graph", arguments)
                result = leaf(node.results[0])
            else:
                result = cursor.operand()
            if not cursor.match(_OUT_SPEC):
                raise cursor.expected('", self._out_spec)"')
        else:
            result = cursor.operand()
            if cursor.take(","):
                result = container("(", [result, *cursor.arguments("")])
        cursor.finish()
        function.close(result)
        # The keys and nesting that callers see are in the specs, which no text shows.
        function.block.hidden = function.block.hidden or "self._out_spec" in cursor.text
        for key, value in sorted((self._captured or {}).items()):
            function.set(key, value)
            function.block.hidden = function.block.hidden or (key == "hidden")

    def _statement(self, cursor: Cursor) -> None:
        start = cursor.skip()
        if match := cursor.match(_RESULTS):
            self._unpack(cursor, NAME.findall(match.group()))
        elif cursor.match(_RESULT):
            cursor.position = start
            name, type = cursor.name(), cursor.annotation()
            if cursor.take("="):
                self._values[name] = read_assignment(cursor, name, type)
            elif self._function.block.nodes:
                raise cursor.expected('"="')
            else:
                self._declared[name] = type
        else:
            read_update(cursor)

    def _unpack(self, cursor: Cursor, names: list[str]) -> None:
        """`a, b, = …` takes a pytree apart into the graph's real inputs."""
        function = self._function
        if cursor.take("self._in_shuffle_graph("):
            node = function.refer(
                names, "", CALL_MODULE, "_in_shuffle_graph", cursor.arguments(")")
            )
            self._values.update(zip(names, node.results, strict=True))
            return
        if function.block.nodes or not cursor.match(_FLATTEN):
            raise cursor.expected("fx_pytree.tree_flatten_spec(…), before any operation")
        self._values["self"] = literal("self")
        tree = cursor.operand()
        cursor.match(_IN_SPEC)
        cursor.expect(")")
        inputs = function.block.inputs
        leaves = [value for value in tree.operands if value.literal not in ("{}", "[]")]
        if leaves != inputs:
            places = ", ".join(value.literal or str(value.index) for value in tree.operands)
            function.set("flattens", f"{tree.shape} of {places}")
        if any(value.type for value in inputs):
            function.set("parameter types", "; ".join(value.type for value in inputs))
        self._replace_inputs(names)

    def _replace_inputs(self, names: list[str]) -> None:
        function = self._function
        kept = set(names)
        function.names += [value.name for value in function.block.inputs if value.name not in kept]
        function.block.inputs.clear()
        function.block.input_lines.clear()
        self._values.clear()
        for name in names:
            self._values[name] = function.input(name, self._declared.pop(name, ""))
