"""A Python function's code as text, and the outside names that it uses.

The text is its syntax tree, which is the same in every version of Python. If its file is gone or
no longer compiles to the code that runs, it is the bytecode.
"""

from __future__ import annotations

import ast
import dis
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_COMMENTARY = frozenset({"annotation", "returns", "type_comment", "kind", "ctx"})
# The name is the caller's business. Decorators and defaults have run, and count by their values.
_OUTSIDE = frozenset({"name", "decorator_list", "defaults", "kw_defaults"})


class Uses(NamedTuple):
    globals: list[str]
    attributes: list[str]
    imports: list[str]


def code_text(code: CodeType) -> str:
    definition = _definition(code)
    return _tree(definition, _OUTSIDE) if definition else _bytecode(code)


def uses(code: CodeType) -> Uses:
    """What the code and the functions inside it name, each sorted."""
    found: dict[str, set[str]] = {"global": set(), "import": set(), "attribute": set()}
    roles = {"LOAD_GLOBAL": "global", "LOAD_NAME": "global", "IMPORT_NAME": "import"}
    for inner in nested_codes(code):
        for instruction in dis.get_instructions(inner):
            if instruction.opcode in dis.hasname:
                found[roles.get(instruction.opname, "attribute")].add(instruction.argval)
    return Uses(*(sorted(found[role]) for role in ("global", "attribute", "import")))


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


@lru_cache(maxsize=16)
def _compiled(source: str) -> tuple[list[_Definition], frozenset[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            codes = frozenset(nested_codes(compile(tree, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return [], frozenset()
    return [node for node in ast.walk(tree) if isinstance(node, _Definition)], codes


def _definition(code: CodeType) -> _Definition | None:
    definitions, codes = _compiled("".join(linecache.getlines(code.co_filename)))
    if code not in codes:
        return None
    found = [
        node
        for node in definitions
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        == code.co_firstlineno
    ]
    if len(found) > 1:
        # Of several lambdas on a line, it is the one whose whole body some instruction computes.
        spans = set(code.co_positions())
        found = [n for n in found if isinstance(n, ast.Lambda) and _span(n.body) in spans]
    return found[0] if len(found) == 1 else None


def _span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def _tree(node: object, left_out: frozenset[str] = frozenset()) -> str:
    """Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return f"[{', '.join(_tree(item) for item in node if not _is_docstring(item))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = [
        f"{name}={_tree(value, left_out if name == 'args' else frozenset())}"
        for name, value in ast.iter_fields(node)
        if value not in (None, []) and name not in _COMMENTARY and name not in left_out
    ]
    return f"{type(node).__name__}({', '.join(fields)})"


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(code: CodeType) -> str:
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    parts = (sys.version_info[:2], counts, names, code.co_code, code.co_exceptiontable)
    return f"{parts!a} {_constant(code.co_consts)}"


def _constant(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(_constant, value)))}}}"
    return _bytecode(value) if isinstance(value, CodeType) else ascii(value)
