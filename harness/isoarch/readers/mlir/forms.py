"""The pretty forms of operations. Each is read into what the generic form would give."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.clauses import (
    SDY_AXES,
    Argument,
    ParsedOp,
    arguments,
    array,
    braced,
    function_type,
    keyed,
    properties,
    short_name,
    signature,
    term,
)
from isoarch.readers.mlir.tokens import Dictionary

if TYPE_CHECKING:
    from isoarch.readers.mlir.parser import Parser

CustomForm = Callable[["Parser", ParsedOp], None]

_RANGE = re.compile(r"(-?\d++)\s*+:\s*+(-?\d++)(?:\s*+:\s*+(-?\d++))?")
_ATTRIBUTES = syntax.keyword("attributes")
_SIGNATURE = re.compile(r"\([^\n]*(?=\{\n)")
_VISIBILITY = syntax.keyword("public|private|nested")


def form_of(name: str) -> CustomForm | None:
    """How to read an operation of this name, or None if only `custom` can."""
    if not name.startswith(("stablehlo.", "mhlo.", "chlo.", "sdy.")):
        return _CORE.get(name)
    return _FORMS.get(short_name(name), _plain)


def generic(parser: Parser, op: ParsedOp) -> None:
    """`(%a, %b)[^successors] <{properties}> (regions) {attributes} : types`"""
    if not op.name:
        raise parser.problem("an operation's name is empty")
    op.operands = parser.enclosed(parser.value)
    if parser.peek("["):
        op.successors = parser.enclosed(parser.successor, "[]")
    properties(parser, op)
    if parser.take("("):
        parser.separated(lambda: parser.region(op))
        parser.expect(")")
    parser.merge(op.attrs, parser.dictionary())
    parser.expect(":")
    op.operand_types, op.result_types = parser.function_type()


def _plain(parser: Parser, op: ParsedOp) -> None:
    """`%a, %b, key = value {attributes} : types`"""
    op.operands += parser.values()
    keyed(parser, op)
    signature(parser, op)


def _constant(parser: Parser, op: ParsedOp) -> None:
    if parser.take("("):
        parser.expect(")")
        properties(parser, op)
        signature(parser, op)
        return
    op.attrs = parser.dictionary()
    start = parser.skip()
    parser.require(syntax.NAME, "a constant")
    parser.bracketed(angles=True)
    parser.expect(":")
    op.result_types = [parser.type()]
    parser.merge(op.attrs, {"value": parser.attribute(parser.text[start : parser.position])})


def _compare(parser: Parser, op: ParsedOp) -> None:
    direction = parser.require(syntax.NAME, "a direction, such as LT")[0]
    op.attrs["comparison_direction"] = f"#{op.dialect}<comparison_direction {direction}>"
    parser.expect(",")
    op.operands = parser.values()
    if kind := parser.match(syntax.NAME):
        op.attrs["compare_type"] = f"#{op.dialect}<comparison_type {kind[0]}>"
    signature(parser, op)


def _slice(parser: Parser, op: ParsedOp) -> None:
    op.operands = [parser.value()]
    ranges = parser.enclosed(lambda: parser.require(_RANGE, "start:limit").groups("1"), "[]")
    for index, key in enumerate(("start_indices", "limit_indices", "strides")):
        op.attrs[key] = array([each[index] for each in ranges])
    signature(parser, op)


def _get_tuple_element(parser: Parser, op: ParsedOp) -> None:
    op.operands = [parser.value()]
    parser.expect("[")
    op.attrs["index"] = f"{parser.require(syntax.WORD, 'an index')[0]}:i32"
    parser.expect("]")
    signature(parser, op)


def _dot_general(parser: Parser, op: ParsedOp) -> None:
    _plain(parser, op)
    fields = [
        f"{side}_{kind}_dimensions={dimensions}"
        for kind in ("batching", "contracting")
        for side, dimensions in zip(
            ("lhs", "rhs"), op.attrs.pop(kind, "[]").split("x", 1), strict=False
        )
        if dimensions != "[]"
    ]
    numbers = f"#{op.dialect}.dot<{','.join(fields)}>"
    parser.merge(op.attrs, {"dot_dimension_numbers": numbers})


def _reduce_precision(parser: Parser, op: ParsedOp) -> None:
    _plain(parser, op)
    bits = re.fullmatch(r"e(\d+)m(\d+)", op.attrs.pop("format", ""))
    if bits is None:
        raise parser.problem("expected a format such as e8m23")
    widths = {"exponent_bits": f"{bits[1]}:i32", "mantissa_bits": f"{bits[2]}:i32"}
    parser.merge(op.attrs, widths)


def _convolution(parser: Parser, op: ParsedOp) -> None:
    op.operands = parser.enclosed(parser.value)
    _words(parser, "dim_numbers =")
    layouts = term(parser)
    parser.expect("->")
    op.attrs["dimension_numbers"] = f"#{op.dialect}.conv<{layouts}->{term(parser)}>"
    _words(parser, ", window = {")
    keyed(parser, op)
    parser.expect("}")
    signature(parser, op)


def _words(parser: Parser, words: str) -> None:
    for word in words.split():
        parser.expect(word)


def _call(parser: Parser, op: ParsedOp) -> None:
    if op.name in syntax.CALLS:
        op.attrs["callee"] = parser.require(syntax.SYMBOL, "a name with @")[0]
    else:
        op.attrs["call_target_name"] = parser.symbol()
    op.operands = parser.enclosed(parser.value)
    signature(parser, op)


def _composite(parser: Parser, op: ParsedOp) -> None:
    op.attrs["name"] = parser.require(syntax.QUOTED, "a name in quotes")[0]
    op.operands = parser.values()
    if parser.peek("("):
        parser.enclosed(lambda: parser.region(op))
    signature(parser, op)


def _optimization_barrier(parser: Parser, op: ParsedOp) -> None:
    op.attrs = parser.dictionary()
    if parser.take("("):
        parser.expect(")")
    else:
        _plain(parser, op)


def _return(parser: Parser, op: ParsedOp) -> None:
    op.attrs = parser.dictionary()
    op.operands = parser.values()
    parser.merge(op.attrs, parser.dictionary())
    if op.operands:
        parser.expect(":")
        op.operand_types = parser.separated(parser.type)


def _reduce(parser: Parser, op: ParsedOp) -> None:
    def operand() -> tuple[str, str]:
        parser.expect("(")
        value = parser.value()
        _words(parser, "init :")
        pair = value, parser.value()
        parser.expect(")")
        return pair

    op.operands = [name for names in zip(*parser.separated(operand), strict=True) for name in names]
    applied = parser.take("applies") and parser.require(syntax.NAME, "an operation")[0]
    parser.expect("across")
    keyed(parser, op)
    signature(parser, op)
    if applied:
        parser.reducer(op, applied, op.operand_types[-1] if op.operand_types else "")
        return
    parser.expect("reducer")
    pairs = []
    while parser.peek("("):
        pairs.append(arguments(parser))
        if len(pairs[-1]) != 2:
            raise parser.problem("a reducer's arguments come in pairs")
    parser.region(op, [argument for side in zip(*pairs, strict=True) for argument in side])


def _while(parser: Parser, op: ParsedOp) -> None:
    def carried() -> str:
        name = parser.value()
        parser.expect("=")
        op.operands.append(parser.value())
        return name

    names = parser.enclosed(carried)
    if names:
        parser.expect(":")
        op.operand_types = op.result_types = parser.separated(parser.type)
    if len(names) != len(op.operand_types):
        raise parser.problem(f"{len(names)} operands have {len(op.operand_types)} types")
    _trailing_attributes(parser, op)
    for keyword in ("cond", "do"):
        parser.expect(keyword)
        parser.region(op, list(zip(names, op.operand_types, strict=True)))


def _trailing_attributes(parser: Parser, op: ParsedOp) -> None:
    if parser.match(_ATTRIBUTES):
        parser.merge(op.attrs, parser.dictionary())


def _top_k(parser: Parser, op: ParsedOp) -> None:
    parser.expect("(")
    op.operands = parser.values()
    keyed(parser, op)
    parser.expect(")")
    signature(parser, op)


def _scan(parser: Parser, op: ParsedOp) -> None:
    inputs = parser.enclosed(parser.value)
    parser.expect("inits")
    inits = parser.enclosed(parser.value)
    op.operands = inputs + inits
    keyed(parser, op)
    _trailing_attributes(parser, op)
    parser.region(op)
    signature(parser, op)
    for key, count in (("operand", len(inputs)), ("result", len(op.result_types) - len(inits))):
        op.attrs[f"{key}SegmentSizes"] = array([str(count), str(len(inits))], "i32")


def _mesh(parser: Parser, op: ParsedOp) -> None:
    op.attrs["sym_name"] = parser.symbol()
    parser.expect("=")
    op.attrs["mesh"] = f"#sdy.mesh{term(parser)}"
    parser.merge(op.attrs, parser.dictionary())


def _sharded(parser: Parser, op: ParsedOp) -> None:
    op.operands = [parser.value()]
    op.attrs["sharding"] = f"#sdy.sharding{term(parser)}"
    signature(parser, op)


def _sdy_collective(parser: Parser, op: ParsedOp) -> None:
    key, kind = SDY_AXES[op.name]
    op.attrs[key] = f"#sdy<{kind}{term(parser)}>"
    _plain(parser, op)


def _sdy_computation(parser: Parser, op: ParsedOp) -> None:
    if op.name == "sdy.named_computation":
        op.attrs["name"] = term(parser)[1:-1]
    op.operands = parser.enclosed(parser.value)
    keyed(parser, op)
    parser.region(op, arguments(parser))
    signature(parser, op)


def _module(parser: Parser, op: ParsedOp) -> None:
    if parser.peek("@"):
        op.attrs["sym_name"] = parser.symbol()
    _trailing_attributes(parser, op)
    parser.region(op)


def _function(parser: Parser, op: ParsedOp) -> None:
    if visibility := parser.match(_VISIBILITY):
        op.attrs["sym_visibility"] = f'"{visibility[0]}"'
    name = parser.symbol()
    # Functions repeat a few signatures.
    line = _SIGNATURE.match(parser.text, parser.position)
    parts = syntax.VALUE.split(line[0]) if line else []
    if line and (known := parser.signatures.get(tuple(parts[::2]))):
        parser.position = line.end()
        attrs, inputs = known[0], list(zip(parts[1::2], known[1], strict=True))
    else:
        attrs, inputs = _signature(parser)
        if line and parser.skip() == line.end() and parts[1::2] == [each for each, _ in inputs]:
            parser.signatures[tuple(parts[::2])] = attrs, [type for _, type in inputs]
    parser.merge(op.attrs, {"sym_name": name})
    parser.merge(op.attrs, attrs)
    if parser.peek("{") and not parser.peek("{-#"):
        parser.region(op, inputs)


def _signature(parser: Parser) -> tuple[Dictionary, list[Argument]]:
    def item() -> tuple[str, str, str]:
        name = parser.value() if parser.peek("%") else ""
        if name:
            parser.expect(":")
        found = name, parser.type(), braced(parser.dictionary())
        parser.location()
        return found

    inputs, results = parser.enclosed(item), []
    if parser.take("->"):
        results = parser.enclosed(item) if parser.peek("(") else [("", parser.type(), "{}")]
    attrs = parser.dictionary() if parser.match(_ATTRIBUTES) else {}
    type = function_type([each[1] for each in inputs], [each[1] for each in results])
    parser.merge(attrs, {"function_type": type})
    for key, items in (("arg_attrs", inputs), ("res_attrs", results)):
        if any(each[2] != "{}" for each in items):
            attrs.setdefault(key, f"[{','.join(each[2] for each in items)}]")
    return attrs, [(name, type) for name, type, _ in inputs if name]


_CORE: dict[str, CustomForm] = {
    "builtin.module": _module,
    **dict.fromkeys(syntax.FUNCTIONS, _function),
    **dict.fromkeys(syntax.CALLS, _call),
    **dict.fromkeys(("func.return", "tt.return"), _return),
}
_FORMS: dict[str, CustomForm] = {
    **dict.fromkeys(("constant", "chlo.constant", "sdy.constant"), _constant),
    **dict.fromkeys(("return", "sdy.return"), _return),
    **dict.fromkeys(("sdy.reshard", "sdy.sharding_constraint"), _sharded),
    **dict.fromkeys(("sdy.manual_computation", "sdy.named_computation"), _sdy_computation),
    **dict.fromkeys(SDY_AXES, _sdy_collective),
    "chlo.scan": _scan,
    "chlo.top_k": _top_k,
    "compare": _compare,
    "composite": _composite,
    "convolution": _convolution,
    "custom_call": _call,
    "dot_general": _dot_general,
    "get_tuple_element": _get_tuple_element,
    "optimization_barrier": _optimization_barrier,
    "reduce": _reduce,
    "reduce_precision": _reduce_precision,
    "sdy.mesh": _mesh,
    "slice": _slice,
    "while": _while,
}
