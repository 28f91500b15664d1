"""The pretty forms of operations. Each is read into what the generic form would give."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from isoarch.ir import Block
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.tokens import Dictionary, Tokens
from isoarch.readers.scan import excerpt

Argument = tuple[str, str]
"""A block argument's name and type."""


@dataclass(slots=True)
class Operation:
    name: str
    line: int
    operands: list[str] = field(default_factory=list)
    attrs: Dictionary = field(default_factory=dict)
    operand_types: list[str] = field(default_factory=list)
    result_types: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]


class Context(Protocol):
    """What a form needs of the parser."""

    tokens: Tokens

    def region(self, op: Operation, arguments: Sequence[Argument] = ()) -> None:
        """Read a region into `op.blocks`."""

    def reducer(self, op: Operation, name: str, type: str) -> None:
        """Give `op` a region that applies one operation to its two arguments."""


Form = Callable[[Context, Operation], None]

_ARRAY = "array<i64:{items}>"
_AS_IS = "{}"
_PRECISION = ("precision_config", "precision")
_DIMENSION = {"dim": ("dimension", _AS_IS)}
_OUT_SHARDING = {"out_sharding": ("out_sharding", "#sdy.sharding{}")}
_SHARDINGS = {
    key: (key, "#sdy.sharding_per_value<{}>") for key in ("in_shardings", "out_shardings")
}

# For each `key = value` of a pretty form: the attribute's name, and a template for its value.
_KEYS: dict[str, dict[str, tuple[str, str]]] = {
    "broadcast": {"sizes": ("broadcast_sizes", _ARRAY)},
    "broadcast_in_dim": {"dims": ("broadcast_dimensions", _ARRAY)},
    "cholesky": {"lower": ("lower", _AS_IS)},
    "concatenate": _DIMENSION,
    "convolution": {
        "stride": ("window_strides", _ARRAY),
        "pad": ("padding", "padding"),
        "lhs_dilate": ("lhs_dilation", _ARRAY),
        "rhs_dilate": ("rhs_dilation", _ARRAY),
        "reverse": ("window_reversal", "flags"),
    },
    "dot": {"precision": _PRECISION},
    "dot_general": {
        "batching_dims": ("batching", _AS_IS),
        "contracting_dims": ("contracting", _AS_IS),
        "precision": _PRECISION,
        "algorithm": ("algorithm", "#{dialect}.dot_algorithm{}"),
    },
    "dynamic_broadcast_in_dim": {"dims": ("broadcast_dimensions", _ARRAY)},
    "dynamic_iota": {"dim": ("iota_dimension", _AS_IS)},
    "dynamic_slice": {"sizes": ("slice_sizes", _ARRAY)},
    "einsum": {"config": ("einsum_config", _AS_IS)},
    "fft": {"type": ("fft_type", "#{dialect}<fft_type {}>"), "length": ("fft_length", _ARRAY)},
    "get_dimension_size": _DIMENSION,
    "iota": {"dim": ("iota_dimension", _AS_IS)},
    "pad": {
        "low": ("edge_padding_low", _ARRAY),
        "high": ("edge_padding_high", _ARRAY),
        "interior": ("interior_padding", _ARRAY),
    },
    "reduce": {"dimensions": ("dimensions", _ARRAY)},
    "reduce_precision": {"format": ("format", _AS_IS)},
    "reverse": {"dims": ("dimensions", _ARRAY)},
    "rng": {"distribution": ("rng_distribution", "#{dialect}<rng_distribution {}>")},
    "rng_bit_generator": {"algorithm": ("rng_algorithm", "#{dialect}<rng_algorithm {}>")},
    "set_dimension_size": _DIMENSION,
    "transpose": {"dims": ("permutation", _ARRAY)},
    "unary_einsum": {"config": ("einsum_config", _AS_IS)},
    "chlo.scan": {"dimension": ("dimension", _AS_IS)},
    "chlo.top_k": {"k": ("k", _AS_IS), "is_stable": ("is_stable", _AS_IS)},
    "sdy.collective_permute": _OUT_SHARDING,
    "sdy.data_flow_edge": {"sharding": ("sharding", "#sdy.sharding{}")},
    "sdy.manual_computation": {**_SHARDINGS, "manual_axes": ("manual_axes", "#sdy<manual_axes{}>")},
    "sdy.named_computation": _SHARDINGS,
    "sdy.propagation_barrier": {"allowed_direction": ("allowed_direction", "direction")},
    "sdy.sharding_group": {"group_id": ("group_id", _AS_IS)},
}
_SDY_AXES = {
    "sdy.all_gather": ("gathering_axes", "list_of_axis_ref_lists"),
    "sdy.all_reduce": ("reduction_axes", "axis_ref_list"),
    "sdy.all_slice": ("slicing_axes", "list_of_axis_ref_lists"),
    "sdy.all_to_all": ("params", "all_to_all_param_list"),
    "sdy.reduce_scatter": ("reduce_scatter_axes", "list_of_axis_ref_lists"),
    "sdy.replicated_to_unreduced": ("axes", "axis_ref_list"),
    "sdy.sharded_to_unreduced": ("axes", "list_of_axis_ref_lists"),
}
_KEYS.update(dict.fromkeys(_SDY_AXES, _OUT_SHARDING))
_DIRECTIONS = {"NONE": "0:i32", "FORWARD": "1:i32", "BACKWARD": "2:i32", "BOTH": "3:i32"}

_KEY = re.compile(r"(\w++)\s*+=")
_CROSS = re.compile(r"x\s*+(?=\[)")
_RANGE = re.compile(r"(-?\d++)\s*+:\s*+(-?\d++)(?:\s*+:\s*+(-?\d++))?")
_ATTRIBUTES = syntax.keyword("attributes")
_VISIBILITY = syntax.keyword("public|private|nested")


def short_name(name: str) -> str:
    """StableHLO's and MHLO's operations go by their own name, others' with their dialect."""
    return name.removeprefix("stablehlo.") if name[0] == "s" else name.removeprefix("mhlo.")


def form_of(name: str) -> Form | None:
    """How to read an operation of this name, or None if its dialect is unknown."""
    if not name.startswith(("stablehlo.", "mhlo.", "chlo.", "sdy.")):
        return _CORE.get(name)
    return _FORMS.get(short_name(name), _plain)


def _plain(context: Context, op: Operation) -> None:
    """`%a, %b, key = value {attributes} : types`"""
    op.operands += context.tokens.values()
    _keyed(context.tokens, op)
    _signature(context.tokens, op)


def _keyed(tokens: Tokens, op: Operation) -> None:
    keys = _KEYS.get(short_name(op.name), {})
    while match := tokens.match(_KEY):
        if match[1] not in keys:
            raise tokens.problem(f'{op.name} has no "{match[1]}"')
        name, template = keys[match[1]]
        tokens.merge(op.attrs, {name: _converted(tokens, op, template, _term(tokens))})
        tokens.take(",")


def _term(tokens: Tokens) -> str:
    """A word, or something in brackets, or `[…] x […]`."""
    if word := tokens.match(syntax.WORD):
        return word[0]
    text = tokens.bracketed(angles=True)
    return tokens.spelled(f"{text}x{tokens.bracketed()}" if tokens.match(_CROSS) else text)


def _converted(tokens: Tokens, op: Operation, template: str, text: str) -> str:
    if template == "direction":
        return _DIRECTIONS.get(text, text)
    if "{}" in template:
        return template.format(text, dialect=op.dialect)
    if text[0] != "[":
        raise tokens.problem(f"expected a list, found {excerpt(text)}")
    items = tokens.items(text)
    if template == "precision":
        return f"[{','.join(f'#{op.dialect}<precision {item}>' for item in items)}]"
    if template == "padding":
        return tokens.attribute(f"dense<{text if items else ''}>:tensor<{len(items)}x2xi64>")
    if template == "flags":
        return _array([{"0": "false", "1": "true"}.get(item, item) for item in items], "i1")
    return _array(items)


def _array(items: Sequence[str], type: str = "i64") -> str:
    return f"array<{type}:{','.join(items)}>" if items else f"array<{type}>"


def _signature(tokens: Tokens, op: Operation) -> None:
    """`{attributes} : (a, b) -> c`, or a short form of the types."""
    tokens.merge(op.attrs, tokens.dictionary())
    tokens.expect(":")
    if tokens.peek("("):
        op.operand_types, op.result_types = tokens.function_type()
        return
    types = tokens.separated(tokens.type)
    name = short_name(op.name)
    if tokens.take("->"):
        op.operand_types, op.result_types = types, tokens.result_types()
    elif name == "optimization_barrier":
        op.operand_types = op.result_types = types
    elif name == "select" and len(types) == 2:
        op.operand_types, op.result_types = [*types, types[1]], types[1:]
    elif len(types) > 1:
        raise tokens.expected('"->"')
    elif name == "tuple":
        op.operand_types, op.result_types = tokens.items(types[0].removeprefix("tuple")), types
    else:
        type = re.sub(r"complex<(\w+)>", r"\1", types[0]) if name == "complex" else types[0]
        op.operand_types = [type] * len(op.operands)
        op.result_types = [] if name == "sdy.sharding_group" else types


def _constant(context: Context, op: Operation) -> None:
    tokens = context.tokens
    if tokens.take("("):
        tokens.expect(")")
        properties(tokens, op)
        _signature(tokens, op)
        return
    op.attrs = tokens.dictionary()
    start = tokens.skip()
    tokens.require(syntax.NAME, "a constant")
    tokens.bracketed(angles=True)
    tokens.expect(":")
    op.result_types = [tokens.type()]
    tokens.merge(op.attrs, {"value": tokens.attribute(tokens.text[start : tokens.position])})


def properties(tokens: Tokens, op: Operation) -> None:
    """`<{…}>`, if it comes next."""
    if tokens.take("<"):
        tokens.merge(op.attrs, tokens.dictionary())
        tokens.expect(">")


def _compare(context: Context, op: Operation) -> None:
    tokens = context.tokens
    direction = tokens.require(syntax.NAME, "a direction, such as LT")[0]
    op.attrs["comparison_direction"] = f"#{op.dialect}<comparison_direction {direction}>"
    tokens.expect(",")
    op.operands = tokens.values()
    if kind := tokens.match(syntax.NAME):
        op.attrs["compare_type"] = f"#{op.dialect}<comparison_type {kind[0]}>"
    _signature(tokens, op)


def _slice(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.operands = [tokens.value()]
    ranges = tokens.enclosed(lambda: tokens.require(_RANGE, "start:limit").groups("1"), "[]")
    for index, key in enumerate(("start_indices", "limit_indices", "strides")):
        op.attrs[key] = _array([each[index] for each in ranges])
    _signature(tokens, op)


def _get_tuple_element(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.operands = [tokens.value()]
    tokens.expect("[")
    op.attrs["index"] = f"{tokens.require(syntax.WORD, 'an index')[0]}:i32"
    tokens.expect("]")
    _signature(tokens, op)


def _dot_general(context: Context, op: Operation) -> None:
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


def _reduce_precision(context: Context, op: Operation) -> None:
    _plain(context, op)
    bits = re.fullmatch(r"e(\d+)m(\d+)", op.attrs.pop("format", ""))
    if bits is None:
        raise context.tokens.problem("expected a format such as e8m23")
    widths = {"exponent_bits": f"{bits[1]}:i32", "mantissa_bits": f"{bits[2]}:i32"}
    context.tokens.merge(op.attrs, widths)


def _convolution(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.operands = tokens.enclosed(tokens.value)
    _words(tokens, "dim_numbers =")
    layouts = _term(tokens)
    tokens.expect("->")
    op.attrs["dimension_numbers"] = f"#{op.dialect}.conv<{layouts}->{_term(tokens)}>"
    _words(tokens, ", window = {")
    _keyed(tokens, op)
    tokens.expect("}")
    _signature(tokens, op)


def _words(tokens: Tokens, words: str) -> None:
    for word in words.split():
        tokens.expect(word)


def _call(context: Context, op: Operation) -> None:
    tokens = context.tokens
    if op.name == "func.call":
        op.attrs["callee"] = tokens.require(syntax.SYMBOL, "a name with @")[0]
    else:
        op.attrs["call_target_name"] = tokens.symbol()
    op.operands = tokens.enclosed(tokens.value)
    _signature(tokens, op)


def _composite(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.attrs["name"] = tokens.require(syntax.QUOTED, "a name in quotes")[0]
    op.operands = tokens.values()
    if tokens.peek("("):
        tokens.enclosed(lambda: context.region(op))
    _signature(tokens, op)


def _optimization_barrier(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.attrs = tokens.dictionary()
    if tokens.take("("):
        tokens.expect(")")
    else:
        _plain(context, op)


def _return(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.attrs = tokens.dictionary()
    op.operands = tokens.values()
    tokens.merge(op.attrs, tokens.dictionary())
    if op.operands:
        tokens.expect(":")
        op.operand_types = tokens.separated(tokens.type)


def _reduce(context: Context, op: Operation) -> None:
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
    _keyed(tokens, op)
    _signature(tokens, op)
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


def _while(context: Context, op: Operation) -> None:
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


def _trailing_attributes(tokens: Tokens, op: Operation) -> None:
    if tokens.match(_ATTRIBUTES):
        tokens.merge(op.attrs, tokens.dictionary())


def arguments(tokens: Tokens) -> list[Argument]:
    """`(%a: type, %b: type)`"""

    def argument() -> Argument:
        name = tokens.value()
        tokens.expect(":")
        type = tokens.type()
        tokens.location()
        return name, type

    return tokens.enclosed(argument)


def _top_k(context: Context, op: Operation) -> None:
    tokens = context.tokens
    tokens.expect("(")
    op.operands = tokens.values()
    _keyed(tokens, op)
    tokens.expect(")")
    _signature(tokens, op)


def _scan(context: Context, op: Operation) -> None:
    tokens = context.tokens
    inputs = tokens.enclosed(tokens.value)
    tokens.expect("inits")
    inits = tokens.enclosed(tokens.value)
    op.operands = inputs + inits
    _keyed(tokens, op)
    _trailing_attributes(tokens, op)
    context.region(op)
    _signature(tokens, op)
    for key, count in (("operand", len(inputs)), ("result", len(op.result_types) - len(inits))):
        op.attrs[f"{key}SegmentSizes"] = _array([str(count), str(len(inits))], "i32")


def _mesh(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.attrs["sym_name"] = tokens.symbol()
    tokens.expect("=")
    op.attrs["mesh"] = f"#sdy.mesh{_term(tokens)}"
    tokens.merge(op.attrs, tokens.dictionary())


def _sharded(context: Context, op: Operation) -> None:
    tokens = context.tokens
    op.operands = [tokens.value()]
    op.attrs["sharding"] = f"#sdy.sharding{_term(tokens)}"
    _signature(tokens, op)


def _sdy_collective(context: Context, op: Operation) -> None:
    key, kind = _SDY_AXES[op.name]
    op.attrs[key] = f"#sdy<{kind}{_term(context.tokens)}>"
    _plain(context, op)


def _sdy_computation(context: Context, op: Operation) -> None:
    tokens = context.tokens
    if op.name == "sdy.named_computation":
        op.attrs["name"] = _term(tokens)[1:-1]
    op.operands = tokens.enclosed(tokens.value)
    _keyed(tokens, op)
    context.region(op, arguments(tokens))
    _signature(tokens, op)


def _module(context: Context, op: Operation) -> None:
    tokens = context.tokens
    if tokens.peek("@"):
        op.attrs["sym_name"] = tokens.symbol()
    _trailing_attributes(tokens, op)
    context.region(op)


def _function(context: Context, op: Operation) -> None:
    tokens = context.tokens
    if visibility := tokens.match(_VISIBILITY):
        op.attrs["sym_visibility"] = f'"{visibility[0]}"'
    op.attrs["sym_name"] = tokens.symbol()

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
    _trailing_attributes(tokens, op)
    type = function_type([each[1] for each in inputs], [each[1] for each in results])
    tokens.merge(op.attrs, {"function_type": type})
    for key, items in (("arg_attrs", inputs), ("res_attrs", results)):
        op.attrs.setdefault(key, f"[{','.join(each[2] for each in items)}]")
    if tokens.peek("{"):
        context.region(op, [(name, type) for name, type, _ in inputs if name])


def braced(attrs: Dictionary) -> str:
    return f"{{{','.join(f'{key}={value}' for key, value in sorted(attrs.items()))}}}"


def function_type(inputs: Sequence[str], results: Sequence[str]) -> str:
    bare = len(results) == 1 and not results[0].startswith("(")
    return f"({','.join(inputs)})->" + (results[0] if bare else f"({','.join(results)})")


_CORE: dict[str, Form] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.call": _call,
    "func.return": _return,
}
_FORMS: dict[str, Form] = {
    **dict.fromkeys(("constant", "chlo.constant", "sdy.constant"), _constant),
    **dict.fromkeys(("return", "sdy.return"), _return),
    **dict.fromkeys(("sdy.reshard", "sdy.sharding_constraint"), _sharded),
    **dict.fromkeys(("sdy.manual_computation", "sdy.named_computation"), _sdy_computation),
    **dict.fromkeys(_SDY_AXES, _sdy_collective),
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
