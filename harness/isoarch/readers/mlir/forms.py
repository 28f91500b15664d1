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
from isoarch.readers.mlir.tokens import Dictionary, Tokens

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


def generic(context: Parser, op: ParsedOp) -> None:
    """`(%a, %b)[^successors] <{properties}> (regions) {attributes} : types`"""
    tokens = context.tokens
    if not op.name:
        raise tokens.problem("an operation's name is empty")
    op.operands = tokens.enclosed(tokens.value)
    if tokens.peek("["):
        op.successors = tokens.enclosed(context.successor, "[]")
    properties(tokens, op)
    if tokens.take("("):
        tokens.separated(lambda: context.region(op))
        tokens.expect(")")
    tokens.merge(op.attrs, tokens.dictionary())
    tokens.expect(":")
    op.operand_types, op.result_types = tokens.function_type()


def _plain(context: Parser, op: ParsedOp) -> None:
    """`%a, %b, key = value {attributes} : types`"""
    op.operands += context.tokens.values()
    keyed(context.tokens, op)
    signature(context.tokens, op)


def _constant(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    if tokens.take("("):
        tokens.expect(")")
        properties(tokens, op)
        signature(tokens, op)
        return
    op.attrs = tokens.dictionary()
    start = tokens.skip()
    tokens.require(syntax.NAME, "a constant")
    tokens.bracketed(angles=True)
    tokens.expect(":")
    op.result_types = [tokens.type()]
    tokens.merge(op.attrs, {"value": tokens.attribute(tokens.text[start : tokens.position])})


def _compare(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    direction = tokens.require(syntax.NAME, "a direction, such as LT")[0]
    op.attrs["comparison_direction"] = f"#{op.dialect}<comparison_direction {direction}>"
    tokens.expect(",")
    op.operands = tokens.values()
    if kind := tokens.match(syntax.NAME):
        op.attrs["compare_type"] = f"#{op.dialect}<comparison_type {kind[0]}>"
    signature(tokens, op)


def _slice(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.operands = [tokens.value()]
    ranges = tokens.enclosed(lambda: tokens.require(_RANGE, "start:limit").groups("1"), "[]")
    for index, key in enumerate(("start_indices", "limit_indices", "strides")):
        op.attrs[key] = array([each[index] for each in ranges])
    signature(tokens, op)


def _get_tuple_element(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.operands = [tokens.value()]
    tokens.expect("[")
    op.attrs["index"] = f"{tokens.require(syntax.WORD, 'an index')[0]}:i32"
    tokens.expect("]")
    signature(tokens, op)


def _dot_general(context: Parser, op: ParsedOp) -> None:
    _plain(context, op)
    fields = [
        f"{side}_{kind}_dimensions={dimensions}"
        for kind in ("batching", "contracting")
        for side, dimensions in zip(
            ("lhs", "rhs"), op.attrs.pop(kind, "[]").split("x", 1), strict=False
        )
        if dimensions != "[]"
    ]
    numbers = f"#{op.dialect}.dot<{','.join(fields)}>"
    context.tokens.merge(op.attrs, {"dot_dimension_numbers": numbers})


def _reduce_precision(context: Parser, op: ParsedOp) -> None:
    _plain(context, op)
    bits = re.fullmatch(r"e(\d+)m(\d+)", op.attrs.pop("format", ""))
    if bits is None:
        raise context.tokens.problem("expected a format such as e8m23")
    widths = {"exponent_bits": f"{bits[1]}:i32", "mantissa_bits": f"{bits[2]}:i32"}
    context.tokens.merge(op.attrs, widths)


def _convolution(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.operands = tokens.enclosed(tokens.value)
    _words(tokens, "dim_numbers =")
    layouts = term(tokens)
    tokens.expect("->")
    op.attrs["dimension_numbers"] = f"#{op.dialect}.conv<{layouts}->{term(tokens)}>"
    _words(tokens, ", window = {")
    keyed(tokens, op)
    tokens.expect("}")
    signature(tokens, op)


def _words(tokens: Tokens, words: str) -> None:
    for word in words.split():
        tokens.expect(word)


def _call(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    if op.name in syntax.CALLS:
        op.attrs["callee"] = tokens.require(syntax.SYMBOL, "a name with @")[0]
    else:
        op.attrs["call_target_name"] = tokens.symbol()
    op.operands = tokens.enclosed(tokens.value)
    signature(tokens, op)


def _composite(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.attrs["name"] = tokens.require(syntax.QUOTED, "a name in quotes")[0]
    op.operands = tokens.values()
    if tokens.peek("("):
        tokens.enclosed(lambda: context.region(op))
    signature(tokens, op)


def _optimization_barrier(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.attrs = tokens.dictionary()
    if tokens.take("("):
        tokens.expect(")")
    else:
        _plain(context, op)


def _return(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.attrs = tokens.dictionary()
    op.operands = tokens.values()
    tokens.merge(op.attrs, tokens.dictionary())
    if op.operands:
        tokens.expect(":")
        op.operand_types = tokens.separated(tokens.type)


def _reduce(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens

    def operand() -> tuple[str, str]:
        tokens.expect("(")
        value = tokens.value()
        _words(tokens, "init :")
        pair = value, tokens.value()
        tokens.expect(")")
        return pair

    op.operands = [name for names in zip(*tokens.separated(operand), strict=True) for name in names]
    applied = tokens.take("applies") and tokens.require(syntax.NAME, "an operation")[0]
    tokens.expect("across")
    keyed(tokens, op)
    signature(tokens, op)
    if applied:
        context.reducer(op, applied, op.operand_types[-1] if op.operand_types else "")
        return
    tokens.expect("reducer")
    pairs = []
    while tokens.peek("("):
        pairs.append(arguments(tokens))
        if len(pairs[-1]) != 2:
            raise tokens.problem("a reducer's arguments come in pairs")
    context.region(op, [argument for side in zip(*pairs, strict=True) for argument in side])


def _while(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens

    def carried() -> str:
        name = tokens.value()
        tokens.expect("=")
        op.operands.append(tokens.value())
        return name

    names = tokens.enclosed(carried)
    if names:
        tokens.expect(":")
        op.operand_types = op.result_types = tokens.separated(tokens.type)
    if len(names) != len(op.operand_types):
        raise tokens.problem(f"{len(names)} operands have {len(op.operand_types)} types")
    _trailing_attributes(tokens, op)
    for keyword in ("cond", "do"):
        tokens.expect(keyword)
        context.region(op, list(zip(names, op.operand_types, strict=True)))


def _trailing_attributes(tokens: Tokens, op: ParsedOp) -> None:
    if tokens.match(_ATTRIBUTES):
        tokens.merge(op.attrs, tokens.dictionary())


def _top_k(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    tokens.expect("(")
    op.operands = tokens.values()
    keyed(tokens, op)
    tokens.expect(")")
    signature(tokens, op)


def _scan(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    inputs = tokens.enclosed(tokens.value)
    tokens.expect("inits")
    inits = tokens.enclosed(tokens.value)
    op.operands = inputs + inits
    keyed(tokens, op)
    _trailing_attributes(tokens, op)
    context.region(op)
    signature(tokens, op)
    for key, count in (("operand", len(inputs)), ("result", len(op.result_types) - len(inits))):
        op.attrs[f"{key}SegmentSizes"] = array([str(count), str(len(inits))], "i32")


def _mesh(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.attrs["sym_name"] = tokens.symbol()
    tokens.expect("=")
    op.attrs["mesh"] = f"#sdy.mesh{term(tokens)}"
    tokens.merge(op.attrs, tokens.dictionary())


def _sharded(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    op.operands = [tokens.value()]
    op.attrs["sharding"] = f"#sdy.sharding{term(tokens)}"
    signature(tokens, op)


def _sdy_collective(context: Parser, op: ParsedOp) -> None:
    key, kind = SDY_AXES[op.name]
    op.attrs[key] = f"#sdy<{kind}{term(context.tokens)}>"
    _plain(context, op)


def _sdy_computation(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    if op.name == "sdy.named_computation":
        op.attrs["name"] = term(tokens)[1:-1]
    op.operands = tokens.enclosed(tokens.value)
    keyed(tokens, op)
    context.region(op, arguments(tokens))
    signature(tokens, op)


def _module(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    if tokens.peek("@"):
        op.attrs["sym_name"] = tokens.symbol()
    _trailing_attributes(tokens, op)
    context.region(op)


def _function(context: Parser, op: ParsedOp) -> None:
    tokens = context.tokens
    if visibility := tokens.match(_VISIBILITY):
        op.attrs["sym_visibility"] = f'"{visibility[0]}"'
    name = tokens.symbol()
    # Functions repeat a few signatures.
    line = _SIGNATURE.match(tokens.text, tokens.position)
    parts = syntax.VALUE.split(line[0]) if line else []
    if line and (known := tokens.signatures.get(tuple(parts[::2]))):
        tokens.position = line.end()
        attrs, inputs = known[0], list(zip(parts[1::2], known[1], strict=True))
    else:
        attrs, inputs = _signature(tokens)
        if line and tokens.skip() == line.end() and parts[1::2] == [each for each, _ in inputs]:
            tokens.signatures[tuple(parts[::2])] = attrs, [type for _, type in inputs]
    tokens.merge(op.attrs, {"sym_name": name})
    tokens.merge(op.attrs, attrs)
    if tokens.peek("{") and not tokens.peek("{-#"):
        context.region(op, inputs)


def _signature(tokens: Tokens) -> tuple[Dictionary, list[Argument]]:
    def item() -> tuple[str, str, str]:
        name = tokens.value() if tokens.peek("%") else ""
        if name:
            tokens.expect(":")
        found = name, tokens.type(), braced(tokens.dictionary())
        tokens.location()
        return found

    inputs, results = tokens.enclosed(item), []
    if tokens.take("->"):
        results = tokens.enclosed(item) if tokens.peek("(") else [("", tokens.type(), "{}")]
    attrs = tokens.dictionary() if tokens.match(_ATTRIBUTES) else {}
    type = function_type([each[1] for each in inputs], [each[1] for each in results])
    tokens.merge(attrs, {"function_type": type})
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
