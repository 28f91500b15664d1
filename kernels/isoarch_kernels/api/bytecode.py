"""What a function's code shows of the state that it may read."""

from __future__ import annotations

import dis
import functools
import re
import types
from collections.abc import Iterator
from typing import NamedTuple

# What may follow a name and tell the code nothing: `.append(…)`, `.debug(…)`, `+= 1`, `[0] += 1`.
_ONE = r"LOAD_(CONST|SMALL_INT) [^\n]*\n"
_ONLY_WRITES = re.compile(
    r"LOAD_(METHOD|ATTR) (append|add|debug|info|warning)\n"
    rf"|({_ONE}COPY 2\nCOPY 2\nBINARY_.*\n)?{_ONE}BINARY_OP \+=\n"
)
# These move values and do arithmetic. Any other, such as a comparison, may act on an element.
_BLIND = re.compile(
    r"(LOAD|STORE|DELETE|COPY|PUSH|MAKE|CALL|LIST|DICT|UNPACK|RETURN|YIELD|BINARY|END|IMPORT).*"
    r"|BUILD_(TUPLE|LIST|SLICE|MAP|CONST_KEY_MAP)|UNARY_(NEGATIVE|POSITIVE|INVERT)|POP_(TOP|ITER)"
    r"|JUMP_(FORWARD|BACKWARD.*)|POP_JUMP.*_NONE|(GET|FOR)_ITER|SET_FUNCTION_ATTRIBUTE|IS_OP"
    r"|RESUME|PRECALL|KW_NAMES|SWAP|NOP|NOT_TAKEN|RERAISE|RAISE_VARARGS|MAP_ADD"
)


class Uses(NamedTuple):
    """Each name maps to whether its value is read, and not only added to."""

    globals: dict[str, bool]
    cells: dict[str, bool]
    attributes: dict[str, bool]
    imports: set[str]  # a relative one starts with a dot
    strings: set[str]
    is_blind: bool  # no element of an array can steer it


def _blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _blocks(constant)


def _text(step: dis.Instruction) -> str:
    shown = step.argval if step.opcode in dis.hasname else step.argrepr or step.arg
    return f"{step.opname} {shown}\n"


@functools.lru_cache(1024)
def uses(code: types.CodeType) -> Uses:
    every = (step for block in _blocks(code) for step in dis.get_instructions(block))
    steps = [step for step in every if step.opname != "EXTENDED_ARG"]
    found, is_blind = Uses({}, {}, {}, set(), set(), False), True
    for i, step in enumerate(steps):
        kind, name = step.opname, step.argval
        is_blind &= bool(_BLIND.fullmatch(kind)) or steps[i - 1].opname == "IS_OP"
        if kind == "IMPORT_NAME":
            found.imports.add("." * steps[i - 2].argval + name)
        elif kind == "MATCH_CLASS":
            found.attributes["__dict__"] = True
        elif kind == "LOAD_GLOBAL" and name.startswith("@py"):
            pass  # pytest adds these to word a failed assertion.
        elif kind == "LOAD_CONST":
            found.strings.update(re.findall(r"\w+", repr(name)))
        elif step.opcode in (*dis.hasname, *dis.hasfree) and not kind.startswith(
            ("STORE", "DELETE", "MAKE_CELL", "LOAD_CLOSURE")
        ):
            names = found.cells if step.opcode in dis.hasfree else found.globals
            names = found.attributes if kind.endswith(("ATTR", "METHOD", "IMPORT_FROM")) else names
            is_read = not _ONLY_WRITES.match("".join(map(_text, steps[i + 1 : i + 7])))
            names[name] = is_read or names.get(name, False)
    return found._replace(is_blind=is_blind)
