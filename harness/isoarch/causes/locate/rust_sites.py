"""Where probes go in Rust source. shims/probe/rust has what they call.

Nothing here knows a type, so rustc refuses a few. Each probe can be left out by itself.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from tree_sitter import Node

from isoarch.causes.locate.listed import Listed, What
from isoarch.causes.locate.rust_syntax import (
    WORD_SIZED,
    Names,
    Source,
    bare,
    compared,
    declared,
    descendants,
    is_a_method,
    is_fixed,
    operands_of,
    parsed,
    part,
    parts,
)
from isoarch.session.command.probed_rustc import Probe

_UNSEEN, _MAY_HIDE, _GENERIC, _PER_TARGET, _BY_ADDRESS = 0x80, 0x40, 0x20, 0x10, 0x08
_P = "isoarch_probe::"
_STATEFUL = re.compile(
    r"now|elapsed|id|available_parallelism|current_num_threads|hash_one|new_v4|addr"
    r"|(gen|random)(_\w+)?|rand|sample|next_u\d+"
)
_REINTERPRETS = re.compile(
    r"finish|read_(unaligned|volatile)|from_raw_parts|cast_slice|bytes_of|align_to|transmute_copy"
)
_NAME = re.compile(r"(?<![\w.])[A-Za-z_$]")
_ITERATES = re.compile(
    r"(into_)?(iter|keys|values)(_mut)?|drain|union|intersection|(symmetric_)?difference"
)
_KINDS = {What.ORDER: "false", What.ARRIVAL: "true"}
_CONSUMES = re.compile(r"extend|from_iter|chain|zip")
_BUILDS = re.compile(r"new|with_capacity|default|collect|from|from_iter|into|or_default")
_NO_CODE = re.compile(
    r".*(_type|_pattern|_literal|comment)|(inner_)?attribute_item|(struct|enum|union|type)_item"
    r"|const_block|use_declaration|type_(arguments|parameters)|parameters|token_tree|ERROR"
    r"|macro_definition|where_clause"
)


def probes(
    texts: Mapping[str, bytes], wanted: set[What]
) -> tuple[dict[str, list[Probe]], dict[int, Listed]]:
    sources = {name: parsed(text) for name, text in texts.items()}
    names, found, sites = declared(sources), {}, dict[int, Listed]()
    for name in sources:
        walker = _Walker(name, sources, names, wanted, sites)
        # Generated code may nest deeper than Python can.
        with contextlib.suppress(RecursionError):
            found[name] = walker.probes()
    return found, sites


@dataclass
class _Site:
    """One that is being written."""

    start: int
    peeks: str = ""
    flags: int = 0


class _Walker:
    def __init__(
        self,
        file: str,
        sources: Mapping[str, Source],
        names: Names,
        wanted: set[What],
        sites: dict[int, Listed],
    ) -> None:
        self._file, self._sources, self._source = file, sources, sources[file]
        self._names, self._wanted, self._sites = names, wanted, sites
        self._of = self._source.of
        self._probes: list[Probe] = []
        self._probe = Probe(0, 0, 0, [])
        self._edits = 0
        self._function, self._body, self._flags = "", 0, 0
        self._variables = {"self"} | {
            self._of(name)
            for tree in self._source.trees
            for node in descendants(tree)
            for pattern in (
                [node]
                if node.type == "closure_parameters"
                else node.children_by_field_name("pattern")
            )
            for name in descendants(pattern)
            if name.type in ("identifier", "shorthand_field_identifier")
            if not self._of(name)[0].isupper()
        }

    def probes(self) -> list[Probe]:
        file, *macros = self._source.trees
        self._walk(file)
        for tree in macros:
            self._function, self._flags = "", _GENERIC
            for body in filter(None, (each.child_by_field_name("body") for each in parts(tree))):
                self._body = body.start_byte
                self._walk(body)
        return self._probes

    def _insert(self, at: int, text: str, turn: int = 0) -> None:
        self._edits += 1
        self._probe.edits.append((at, turn or self._edits, text))

    @contextlib.contextmanager
    def _apart(self, node: Node) -> Iterator[None]:
        """The edits made inside this are kept or dropped together."""
        around, self._probe = self._probe, Probe(node.start_byte, node.end_byte, self._body, [])
        yield
        crosses = any(node.start_byte <= at < node.end_byte for at in self._source.repeats)
        if self._probe.edits and (not crosses or node.type == "{"):
            self._probes.append(self._probe)
        self._probe = around

    def _site(self, what: What, at: int, callee: str = "", file: str = "") -> int:
        function, file = "" if file else self._function, file or self._file
        digest = hashlib.sha256(repr((file, at, what.value, callee)).encode()).digest()
        number = int.from_bytes(digest[:7], "little") << 8
        self._sites[number] = Listed(file, self._sources[file].line(at), function, what, callee)
        return number

    def _walk(self, node: Node) -> None:
        """Look for sites that are no other site's inputs."""
        kind = node.type
        if kind == "match_pattern":
            self._walk_all(node.children_by_field_name("condition"))
        elif _NO_CODE.fullmatch(kind) or (node.has_error and "_expr" in kind):
            pass
        elif kind in ("function_item", "impl_item", "const_item", "static_item"):
            self._item(node)
        elif not self._body and kind != "closure_expression":
            self._walk_all(parts(node))
        elif kind == "closure_expression":
            around, self._body = self._body, self._body or node.start_byte
            self._walk(part(node, "body"))
            self._body = around
        elif kind == "expression_statement" and parts(node)[0].type == "call_expression":
            self._unordered(parts(node)[0], self._within)
        elif kind == "compound_assignment_expr" and self._wraps(node):
            self._update(node)
        else:
            self._unordered(node, self._outermost)

    def _walk_all(self, nodes: list[Node]) -> None:
        for node in nodes:
            self._walk(node)

    def _item(self, node: Node) -> None:
        around = self._function, self._body, self._flags
        body, self._body = node.child_by_field_name("body"), 0
        self._flags |= _GENERIC if node.child_by_field_name("type_parameters") else 0
        if node.type == "function_item" and body and (name := node.child_by_field_name("name")):
            self._function = self._of(name)
            if not re.search(r"\bconst\b", self._of(node).partition(self._function)[0]):
                self._body = body.start_byte
                # An inner attribute must come first, and a failed assertion prints its column.
                if What.CALL in self._wanted and not re.match(
                    r"\{(\s*#!|.*assert)", self._of(body)
                ):
                    with self._apart(body.children[0]):
                        self._insert(body.start_byte + 1, f"{_P}entered();")
        self._walk_all([body] if body else node.children_by_field_name("value"))
        self._function, self._body, self._flags = around

    def _within(self, node: Node) -> None:
        """Walk the parts of an expression that itself gets no probe, and so may be a place."""
        places: list[Node] = []
        if node.type in ("assignment_expression", "compound_assignment_expr"):
            places = [part(node, "left")]
        elif node.type in ("field_expression", "index_expression", "reference_expression"):
            places = parts(node)[-1:] if node.type[0] == "r" else parts(node)[:1]
        elif node.type == "call_expression":
            self._call_within(node)
            return
        skipped = [node.child_by_field_name(name) for name in ("pattern", "type", "length", "name")]
        for each in parts(node) if node.type != "scoped_identifier" else ():
            if each in places and self._is_a_place(each):
                self._within(bare(each))
            elif each not in skipped:
                self._walk(each)

    def _call_within(self, node: Node) -> None:
        name, receiver, arguments = self._call(node)
        if receiver:
            self._within(bare(receiver)) if self._is_a_place(receiver) else self._walk(receiver)
        if name == "hash" and len(arguments) == 1 and What.CALL in self._wanted:
            with self._apart(arguments[0]):
                site = self._site(What.HASHED, part(node, "arguments").start_byte, name)
                self._insert(arguments[0].start_byte, f"&mut {_P}tap(")
                self._insert(arguments[0].end_byte, f", {site:#x})")
        elif not (name.endswith("assert") and len(arguments) == 1):
            self._walk_all(arguments)
        elif "\n" not in self._of(arguments[0]):
            # Its message would quote the probes.
            self._walk(condition := arguments[0])
            with self._apart(node):
                said = f'concat!("assertion failed: ", stringify!({self._of(condition)}))'
                self._insert(condition.end_byte, f', "{{}}", {said}')

    def _call(self, node: Node) -> tuple[str, Node | None, list[Node]]:
        function, arguments = part(node, "function"), parts(part(node, "arguments"))
        if function.type == "generic_function":
            function = part(function, "function")
        if function.type == "field_expression":
            return self._of(part(function, "field")), part(function, "value"), arguments
        if function.type not in ("identifier", "scoped_identifier"):
            return "", function, arguments
        name = self._of(function).rpartition("::")[2]
        return name, function if self._of(function) in self._variables else None, arguments

    def _is_a_place(self, node: Node) -> bool:
        node = bare(node)
        is_read = node.type == "unary_expression" and node.children[0].type == "*"
        return is_read or node.type in ("field_expression", "index_expression")

    def _unordered(self, node: Node, then: Callable[[Node], None]) -> None:
        """Go on with `node`, in a probe for its order if it may be a table or its iterator."""
        is_call = node.type == "call_expression" and not self._is_a_macro(node)
        name, receiver, _ = self._call(node) if is_call else ("", None, [])
        at = part(part(node, "function"), "field") if is_a_method(node) else node
        above, is_iterated = node.parent, bool(receiver and _ITERATES.fullmatch(name))
        if above and above.type == "for_expression" and node == part(above, "value"):
            is_iterated |= node.type != "range_expression"
        elif above and above.type == "arguments" and (call := above.parent):
            is_iterated |= bool(_CONSUMES.fullmatch(self._call(call)[0]))
        if node.type == "try_expression" or name in ("unwrap", "expect"):
            is_iterated |= bool(re.search(r"read_dir\([^()]*\)(\?|\.\w+\(.*\))$", self._of(node)))
        if is_iterated and (what := min(self._wanted & _KINDS.keys(), default=None)):
            site, kind = self._site(what, at.start_byte), f"{_P}kind::<_, {_KINDS[what]}>"
            edges = "(match (", f") {{ _all => {kind}(&_all).give(_all, {site:#x}) }})"
        elif _BUILDS.fullmatch(name) and What.SEED in self._wanted:
            edges = f"{_P}seeded(", f", {self._site(What.SEED, at.start_byte):#x})"
        else:
            then(node)
            return
        around = self._probe
        with self._apart(node):
            self._insert(node.start_byte, edges[0])
            own, self._probe = self._probe, around
            then(node)
            self._probe = own
            self._insert(node.end_byte, edges[1])

    def _is_a_macro(self, call: Node) -> bool:
        return part(call, "arguments").start_byte in self._source.calls

    def _what(self, node: Node) -> What | None:
        kind, text = node.type, self._of(node)
        if What.CALL not in self._wanted or ".await" in text:
            return None
        if kind in ("identifier", "scoped_identifier", "macro_invocation"):
            is_known = text.rpartition("::")[2] in self._names.constants
            is_own = WORD_SIZED.search(text.partition("(")[0])
            return What.CONSTANT if is_known or is_own else None
        if kind == "call_expression" and not self._is_a_macro(node):
            name, receiver, arguments = self._call(node)
            if name in ("size_of", "align_of") and not arguments:
                return What.CONSTANT
            is_hashed = name == "hash" and receiver and len(arguments) == 1
            return None if name[:1].isupper() or is_hashed else What.CALL
        if self._is_a_place(node) and kind != "parenthesized_expression":
            is_cast = kind == "unary_expression" and re.search(r"as \*|\.cast\b", text)
            block = node.parent and node.parent.parent
            is_of_a_union = kind == "field_expression" and block and block.type == "unsafe_block"
            return What.MEMORY if is_cast or is_of_a_union else None
        # Literals alone take their type from where they stand.
        has_names = _NAME.search(text) or "usize" in text
        return What.ARITHMETIC if has_names and (operands_of(node) or compared(node)) else None

    def _outermost(self, node: Node) -> None:
        if what := self._what(node):
            with self._apart(node):
                self._value(node, what, "out")
        else:
            self._within(node)

    def _value(self, node: Node, what: What, probe: str) -> None:
        self._edits += 1
        turn, site, at, callee, file = self._edits, _Site(node.start_byte), node.start_byte, "", ""
        if what is What.CONSTANT:
            file, at = self._names.constants.get(self._of(node).rpartition("::")[2], ("", at))
            site.peeks, callee = f".see(&{node.start_byte}u64)", self._of(node) if file else ""
        elif what is What.MEMORY:
            site.flags = _UNSEEN | _MAY_HIDE
            self._within(node)
        elif what is What.CALL:
            name, receiver, arguments = self._call(node)
            function = part(node, "function")
            callee = name if receiver else re.sub(r"::<.*>|\s", "", self._of(function))
            at = part(function, "field").start_byte if is_a_method(node) else at
            for each in filter(None, [receiver, *arguments]):
                self._input(each, site)
            if _REINTERPRETS.fullmatch(name) or callee.endswith("ptr::read"):
                what, site.flags = What.MEMORY, site.flags | _UNSEEN | _MAY_HIDE
            elif _STATEFUL.fullmatch(name) or not (receiver or arguments):
                site.flags |= _UNSEEN | _MAY_HIDE
            elif name == "transmute":
                what, site.flags = What.MEMORY, site.flags | _MAY_HIDE
            site.flags |= _PER_TARGET if name in self._names.per_target else 0
        elif compared(node):
            for each in compared(node):
                self._input(each, site)
        else:
            self._arithmetic(node, site)
        if self._is_put_in_order(node):
            site.flags &= ~_MAY_HIDE
        site.flags |= _BY_ADDRESS if what is What.ARITHMETIC else 0
        number = self._site(what, at, callee, file) | site.flags | self._flags
        self._insert(node.start_byte, f"{_P}{probe}({_P}begin(){site.peeks}, ", turn)
        self._insert(node.end_byte, f", {number:#x})")

    def _is_put_in_order(self, node: Node) -> bool:
        """The raw value that is passed to `from_le` is meant to differ between targets."""
        text = self._source.text
        before = text.endswith((b"from_le(", b"from_be("), 0, node.start_byte)
        return before or text.startswith((b".to_le()", b".to_be()"), node.end_byte)

    def _arithmetic(self, node: Node, site: _Site) -> None:
        """What starts on another line is a site of its own."""
        operands = operands_of(node)
        if operands and b"\n" not in self._source.text[site.start : node.start_byte]:
            for each in operands:
                self._arithmetic(each, site)
        elif self._what(node) or not _NAME.search(self._of(node)):
            self._input(node, site)
        else:
            self._insert(node.start_byte, f"{_P}leaf(")
            self._walk(node)
            self._insert(node.end_byte, ")")

    def _input(self, node: Node, site: _Site) -> None:
        """A place expression is read beforehand, since passing it to a probe would move it."""
        node = bare(node)
        if what := self._what(node):
            self._unordered(node, lambda node: self._value(node, what, "inner"))
        elif node.type in ("reference_expression", "try_expression", "unsafe_block") or (
            node.type == "block" and len(parts(node)) == 1
        ):
            self._unordered(node, lambda node: self._input(parts(node)[-1], site))
        elif node.type in ("array_expression", "tuple_expression", "range_expression"):
            for each in parts(node):
                if each != node.child_by_field_name("length"):
                    self._input(each, site)
        elif self._is_pure(node) and (self._is_a_place(node) or self._is_a_variable(node)):
            site.peeks += f".see(&{self._of(node)})"
            self._unordered(node, self._within)
        elif _NAME.search(self._of(node)) and not is_fixed(node, self._of(node)):
            site.flags |= _UNSEEN
            self._within(node) if self._is_a_place(node) else self._walk(node)

    def _is_a_variable(self, node: Node) -> bool:
        text = self._of(node)
        is_static = re.fullmatch(r"(\w+::)*[A-Z][A-Z\d_]+", text)
        return text in self._variables or bool(is_static)

    def _is_pure(self, node: Node) -> bool:
        """Whether it may be evaluated twice."""
        return not re.search(r"[\n${!?]|/[/*]|[\w>\])]\s*\(", self._of(node))

    def _wraps(self, update: Node) -> bool:
        is_wanted = What.CALL in self._wanted and ".await" not in self._of(update)
        overflows = part(update, "operator").type in ("+=", "-=", "*=", "<<=")
        return is_wanted and overflows and self._is_pure(part(update, "left"))

    def _update(self, node: Node) -> None:
        left, right = part(node, "left"), part(node, "right")
        with self._apart(node):
            place, site = self._of(left), _Site(node.start_byte)
            self._insert(node.start_byte, f"match {_P}begin().see(&{place}) {{ _open => {{ ")
            self._arithmetic(right, site)
            number = self._site(What.ARITHMETIC, node.start_byte) | site.flags | self._flags
            self._insert(node.end_byte, f"; {_P}put(_open, &mut {place}, {number:#x}) }} }}")
