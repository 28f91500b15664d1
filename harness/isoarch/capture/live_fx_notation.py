"""The notation that FX capture writes and the FX reader reads."""

BINARY = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "lshift": "<<",
    "rshift": ">>",
    "and_": "&",
    "or_": "|",
    "xor": "^",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "gt": ">",
    "le": "<=",
    "ge": ">=",
}
UNARY = {"neg": "-", "pos": "+", "invert": "~"}
IN_PLACE = {
    f"i{name.rstrip('_')}": f"{symbol}="
    for name, symbol in BINARY.items()
    if name not in ("eq", "ne", "lt", "gt", "le", "ge")
}

CAPTURED = "@captured "
"""Starts a line with a JSON object that describes the target of the statement below it."""

LIFTED = ("PARAMETER", "BUFFER", "CONSTANT_TENSOR", "CUSTOM_OBJ")
"""The kinds of an exported program's inputs whose data the program holds."""
