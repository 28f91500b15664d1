"""The clauses that pretty forms are made of: `key = value`, types and block arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from isoarch.ir import Block, SSAValue
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.tokens import Dictionary, Tokens
from isoarch.readers.scan import excerpt
from isoarch.readers.source import Source

_MAX_RESULTS = 100_000
Argument = tuple[str, str]
"""A block argument's name and type."""


@dataclass(slots=True)
class ParsedOp:
    name: str
    line: int
    operands: list[str] = field(default_factory=list)
    attrs: Dictionary = field(default_factory=dict)
    operand_types: list[str] = field(default_factory=list)
    result_types: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    successors: list[SSAValue] = field(default_factory=list)
    location: str = ""
    has_results: bool = False
    is_custom: bool = False
    """Whether it was read without knowing its syntax, and so has no types."""

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    def result_names(self, left: str, source: Source) -> list[str]:
        """One for each result, from the text before its `=`."""
        groups = [(name, int(count[:9] or 1)) for name, count in syntax.RESULT.findall(left)]
        total = sum(count for _, count in groups)
        if self.is_custom and total <= _MAX_RESULTS:
            self.result_types = [""] * total
        if not groups:
            return [""] * len(self.result_types)
        if total != len(self.result_types):
            raise source.error(f"{total} results have {len(self.result_types)} types", self.line)
        return [f"{name}#{i}" if i else name for name, count in groups for i in range(count)]


Convert = Callable[[Tokens, ParsedOp, str], str]
"""From a value as a pretty form prints it, to the attribute of the generic form."""


def _template(template: str) -> Convert:
    return lambda tokens, op, text: template.format(text, dialect=op.dialect)


def _items(tokens: Tokens, text: str) -> list[str]:
    if text[0] != "[":
        raise tokens.problem(f"expected a list, found {excerpt(text)}")
    return tokens.items(text)


def _integers(tokens: Tokens, op: ParsedOp, text: str) -> str:
    return array(_items(tokens, text))


def _flags(tokens: Tokens, op: ParsedOp, text: str) -> str:
    words = {"0": "false", "1": "true"}
    return array([words.get(item, item) for item in _items(tokens, text)], "i1")


def _padding(tokens: Tokens, op: ParsedOp, text: str) -> str:
    rows = len(_items(tokens, text))
    return tokens.attribute(f"dense<{text if rows else ''}>:tensor<{rows}x2xi64>")


def _precisions(tokens: Tokens, op: ParsedOp, text: str) -> str:
    return f"[{','.join(f'#{op.dialect}<precision {item}>' for item in _items(tokens, text))}]"


def _direction(tokens: Tokens, op: ParsedOp, text: str) -> str:
    return _DIRECTIONS.get(text, text)


_AS_IS = _template("{}")
_PRECISION = ("precision_config", _precisions)
_DIMENSION = {"dim": ("dimension", _AS_IS)}
_OUT_SHARDING = {"out_sharding": ("out_sharding", _template("#sdy.sharding{}"))}
_SHARDINGS = {
    key: (key, _template("#sdy.sharding_per_value<{}>"))
    for key in ("in_shardings", "out_shardings")
}
# For each `key = value` of a pretty form: the attribute's name, and how to get its value.
_KEYS: dict[str, dict[str, tuple[str, Convert]]] = {
    "broadcast": {"sizes": ("broadcast_sizes", _integers)},
    "broadcast_in_dim": {"dims": ("broadcast_dimensions", _integers)},
    "cholesky": {"lower": ("lower", _AS_IS)},
    "concatenate": _DIMENSION,
    "convolution": {
        "stride": ("window_strides", _integers),
        "pad": ("padding", _padding),
        "lhs_dilate": ("lhs_dilation", _integers),
        "rhs_dilate": ("rhs_dilation", _integers),
        "reverse": ("window_reversal", _flags),
    },
    "dot": {"precision": _PRECISION},
    "dot_general": {
        "batching_dims": ("batching", _AS_IS),
        "contracting_dims": ("contracting", _AS_IS),
        "precision": _PRECISION,
        "algorithm": ("algorithm", _template("#{dialect}.dot_algorithm{}")),
    },
    "dynamic_broadcast_in_dim": {"dims": ("broadcast_dimensions", _integers)},
    "dynamic_iota": {"dim": ("iota_dimension", _AS_IS)},
    "dynamic_slice": {"sizes": ("slice_sizes", _integers)},
    "einsum": {"config": ("einsum_config", _AS_IS)},
    "fft": {
        "type": ("fft_type", _template("#{dialect}<fft_type {}>")),
        "length": ("fft_length", _integers),
    },
    "get_dimension_size": _DIMENSION,
    "iota": {"dim": ("iota_dimension", _AS_IS)},
    "pad": {
        "low": ("edge_padding_low", _integers),
        "high": ("edge_padding_high", _integers),
        "interior": ("interior_padding", _integers),
    },
    "reduce": {"dimensions": ("dimensions", _integers)},
    "reduce_precision": {"format": ("format", _AS_IS)},
    "reverse": {"dims": ("dimensions", _integers)},
    "rng": {"distribution": ("rng_distribution", _template("#{dialect}<rng_distribution {}>"))},
    "rng_bit_generator": {
        "algorithm": ("rng_algorithm", _template("#{dialect}<rng_algorithm {}>"))
    },
    "set_dimension_size": _DIMENSION,
    "transpose": {"dims": ("permutation", _integers)},
    "unary_einsum": {"config": ("einsum_config", _AS_IS)},
    "chlo.scan": {"dimension": ("dimension", _AS_IS)},
    "chlo.top_k": {"k": ("k", _AS_IS), "is_stable": ("is_stable", _AS_IS)},
    "sdy.collective_permute": _OUT_SHARDING,
    "sdy.data_flow_edge": {"sharding": ("sharding", _template("#sdy.sharding{}"))},
    "sdy.manual_computation": {
        **_SHARDINGS,
        "manual_axes": ("manual_axes", _template("#sdy<manual_axes{}>")),
    },
    "sdy.named_computation": _SHARDINGS,
    "sdy.propagation_barrier": {"allowed_direction": ("allowed_direction", _direction)},
    "sdy.sharding_group": {"group_id": ("group_id", _AS_IS)},
}
SDY_AXES = {
    "sdy.all_gather": ("gathering_axes", "list_of_axis_ref_lists"),
    "sdy.all_reduce": ("reduction_axes", "axis_ref_list"),
    "sdy.all_slice": ("slicing_axes", "list_of_axis_ref_lists"),
    "sdy.all_to_all": ("params", "all_to_all_param_list"),
    "sdy.reduce_scatter": ("reduce_scatter_axes", "list_of_axis_ref_lists"),
    "sdy.replicated_to_unreduced": ("axes", "axis_ref_list"),
    "sdy.sharded_to_unreduced": ("axes", "list_of_axis_ref_lists"),
}
_KEYS.update(dict.fromkeys(SDY_AXES, _OUT_SHARDING))
_DIRECTIONS = {"NONE": "0:i32", "FORWARD": "1:i32", "BACKWARD": "2:i32", "BOTH": "3:i32"}

_KEY = re.compile(r"(\w++)\s*+=")
_CROSS = re.compile(r"x\s*+(?=\[)")


def short_name(name: str) -> str:
    """StableHLO's and MHLO's operations go by their own name, others' with their dialect."""
    return name.removeprefix("stablehlo.") if name[0] == "s" else name.removeprefix("mhlo.")


def keyed(tokens: Tokens, op: ParsedOp) -> None:
    keys = _KEYS.get(short_name(op.name), {})
    while match := tokens.match(_KEY):
        if match[1] not in keys:
            raise tokens.problem(f'{op.name} has no "{match[1]}"')
        name, convert = keys[match[1]]
        tokens.merge(op.attrs, {name: convert(tokens, op, term(tokens))})
        tokens.take(",")


def term(tokens: Tokens) -> str:
    """A word, or something in brackets, or `[…] x […]`."""
    if word := tokens.match(syntax.WORD):
        return word[0]
    text = tokens.bracketed(angles=True)
    return tokens.spelled(f"{text}x{tokens.bracketed()}" if tokens.match(_CROSS) else text)


def array(items: Sequence[str], type: str = "i64") -> str:
    return f"array<{type}:{','.join(items)}>" if items else f"array<{type}>"


def signature(tokens: Tokens, op: ParsedOp) -> None:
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


def properties(tokens: Tokens, op: ParsedOp) -> None:
    """`<{…}>`, if it comes next."""
    if tokens.take("<"):
        tokens.merge(op.attrs, tokens.dictionary())
        tokens.expect(">")


def arguments(tokens: Tokens) -> list[Argument]:
    """`(%a: type, %b: type)`"""

    def argument() -> Argument:
        name = tokens.value()
        tokens.expect(":")
        type = tokens.type()
        tokens.location()
        return name, type

    return tokens.enclosed(argument)


def braced(attrs: Dictionary) -> str:
    return f"{{{','.join(f'{key}={value}' for key, value in sorted(attrs.items()))}}}"


def function_type(inputs: Sequence[str], results: Sequence[str]) -> str:
    bare = len(results) == 1 and not results[0].startswith("(")
    return f"({','.join(inputs)})->" + (results[0] if bare else f"({','.join(results)})")
