"""What counts among an operation's attributes, whichever form printed them."""

from __future__ import annotations

from isoarch.readers.mlir import clauses, syntax
from isoarch.readers.mlir.clauses import ParsedOp
from isoarch.readers.mlir.tokens import Dictionary, Tokens

# The generic form prints these attributes even where they say nothing.
_DEFAULTS = {
    "chlo.top_k": {"is_stable": "true"},
    "cholesky": {"lower": "false"},
    "composite": {"composite_attributes": "{}", "version": "0:i32"},
    "custom_call": {
        "api_version": "1:i32",
        "backend_config": '""',
        "called_computations": "[]",
        "has_side_effect": "false",
        "output_operand_aliases": "[]",
    },
    **{name: {"sym_visibility": '"public"'} for name in syntax.FUNCTIONS},
    "infeed": {"infeed_config": '""'},
    "outfeed": {"outfeed_config": '""'},
}
_ANY_ACCURACY = "#stablehlo.result_accuracy<mode=#stablehlo.result_accuracy_mode<DEFAULT>>"


def content(tokens: Tokens, op: ParsedOp, text: str) -> Dictionary:
    """The attributes, without those that say nothing new."""
    defaults = _DEFAULTS.get(clauses.short_name(op.name), {"result_accuracy": _ANY_ACCURACY})
    attrs = {key: value for key, value in op.attrs.items() if defaults.get(key) != value}
    if op.name.endswith("constant") and "value" in attrs and op.result_types:
        attrs["value"] = attrs["value"].removesuffix(f":{op.result_types[0]}")
    if op.name == "builtin.module" and op.blocks:
        op.blocks[0].text = text
    return _function(tokens, op, attrs, text) if op.name in syntax.FUNCTIONS else attrs


def _function(tokens: Tokens, op: ParsedOp, attrs: Dictionary, text: str) -> Dictionary:
    """Move a function's attributes to its body, where its callers see them too."""
    for key in ("arg_attrs", "res_attrs"):
        for index, braced in enumerate(tokens.items(attrs.pop(key)) if key in attrs else ()):
            if entries := tokens.entries(braced):
                attrs[f"{key} {index}"] = clauses.braced(entries)
    if len(op.blocks) != 1:
        return attrs
    body = op.blocks[0]
    if body.attrs and not (body.nodes or body.inputs or body.outputs):
        op.blocks.clear()
        return attrs
    own: Dictionary = {
        key: attrs.pop(key) for key in ("sym_name", "sym_visibility") if key in attrs
    }
    types = [[value.type for value in side] for side in (body.inputs, body.outputs)]
    if attrs.get("function_type") == clauses.function_type(*types):
        del attrs["function_type"]
    body.name, body.text = own.get("sym_name", "").strip('"'), text
    body.attrs += tuple(sorted(attrs.items()))
    return own
