"""The lines of Python that run, and what each shows of the state that it may read."""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import re
import sys
import types
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

# What may follow a name and tell the code nothing: `.append(…)`, `.debug(…)`, `+= 1`, `[0] += 1`.
_ONE = r"LOAD_(CONST|SMALL_INT) [^\n]*\n"
_ONLY_WRITES = re.compile(
    r"LOAD_(METHOD|ATTR) (append|add|debug|info|warning)\n"
    rf"|({_ONE}COPY 2\nCOPY 2\nBINARY_.*\n)?{_ONE}BINARY_OP \+=\n"
)
_ONE_ITEM = re.compile(rf"{_ONE}(BINARY_SUBSCR|BINARY_OP \[\])")
# A literal whose fields name no attribute. Any other format may, as `"{0.scale}"` does.
_PLAIN_FORMAT = re.compile(r"LOAD_CONST (?!.*\{[^{}:]*\.)")
_NO_READS = ("STORE", "DELETE", "MAKE_CELL", "LOAD_CLOSURE")
# These move values and do arithmetic. Any other, such as a comparison, may act on an element.
_BLIND = re.compile(
    r"(LOAD|STORE|DELETE|COPY|PUSH|MAKE|CALL|LIST|DICT|UNPACK|RETURN|YIELD|BINARY|END|IMPORT).*"
    r"|BUILD_(TUPLE|LIST|SLICE|MAP|CONST_KEY_MAP)|UNARY_(NEGATIVE|POSITIVE|INVERT)|POP_(TOP|ITER)"
    r"|JUMP_(FORWARD|BACKWARD.*)|POP_JUMP.*_NONE|(GET|FOR)_ITER|SET_FUNCTION_ATTRIBUTE|IS_OP"
    r"|RESUME|PRECALL|KW_NAMES|SWAP|NOP|NOT_TAKEN|RERAISE|RAISE_VARARGS|MAP_ADD"
)


class Use(enum.Enum):
    ADDS_TO = enum.auto()
    IDENTIFIES = enum.auto()  # with `is`
    READS = enum.auto()


# A set stands for reading just the items with these keys, as `table["w"]` does.
Uses = dict[str, Use | frozenset[str]]


@dataclass
class Line:
    globals: Uses = field(default_factory=dict)
    cells: Uses = field(default_factory=dict)
    attributes: Uses = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)  # a relative one starts with a dot
    strings: set[str] = field(default_factory=set)
    is_blind: bool = True  # no element of an array can steer it


def note(names: Uses, name: str, use: Use | frozenset[str]) -> None:
    old = names.get(name, use)
    if isinstance(old, frozenset) and isinstance(use, frozenset):
        names[name] = old | use
    else:
        names[name] = use if old is use else Use.READS


def blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from blocks(constant)


def _text(step: dis.Instruction) -> str:
    shown = step.argval if step.opcode in dis.hasname else step.argrepr or step.arg
    return f"{step.opname} {shown}\n"


def _use(following: list[dis.Instruction]) -> Use | frozenset[str]:
    text, key = "".join(map(_text, following)), following[0].argval
    if text.startswith("IS_OP"):
        return Use.IDENTIFIES
    if type(key) is str and _ONE_ITEM.match(text):
        return frozenset([key])
    return Use.ADDS_TO if _ONLY_WRITES.match(text) else Use.READS


@functools.lru_cache(1024)
def lines(code: types.CodeType) -> dict[int | None, Line]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    found: dict[int | None, Line] = {}
    for i, step in enumerate(steps):
        kind, name = step.opname, step.argval
        line = found.setdefault(step.positions.lineno if step.positions else None, Line())
        line.is_blind &= bool(_BLIND.fullmatch(kind)) or steps[i - 1].opname == "IS_OP"
        is_format = kind.endswith(("ATTR", "METHOD")) and name in ("format", "format_map")
        if kind == "MATCH_CLASS" or (is_format and not _PLAIN_FORMAT.match(_text(steps[i - 1]))):
            line.attributes["__dict__"] = Use.READS
        if kind == "IMPORT_NAME":
            line.imports.add("." * steps[i - 2].argval + name)
        elif kind == "LOAD_GLOBAL" and name.startswith("@py"):
            pass  # pytest adds these to word a failed assertion.
        elif kind == "LOAD_CONST":
            line.strings.update(re.findall(r"\w+", repr(name)))
        elif step.opcode in (*dis.hasname, *dis.hasfree) and not kind.startswith(_NO_READS):
            names = line.cells if step.opcode in dis.hasfree else line.globals
            names = line.attributes if kind.endswith(("ATTR", "METHOD", "IMPORT_FROM")) else names
            note(names, name, _use(steps[i + 1 : i + 7]))
    return found


@contextlib.contextmanager
def before_lines(
    codes: Container[int],
    on_line: Callable[[types.CodeType, int | None], None],
    on_failure: Callable[[], None],
) -> Iterator[None]:
    """Report each line before it runs, in the code objects with these ids."""
    # A debugger or a coverage tool may hold the first of Python's two hooks.
    get, put = (sys.getprofile, sys.setprofile) if sys.gettrace() else (sys.gettrace, sys.settrace)
    is_called = False

    def hook(frame: types.FrameType, event: str, _: object) -> Callable[..., object] | None:
        nonlocal is_called
        is_called = True
        if id(frame.f_code) not in codes:
            return None
        if event == "line":
            on_line(frame.f_code, frame.f_lineno)
        elif event == "call":
            # The second hook is not told of lines, so they all count.
            for number in lines(frame.f_code) if put is sys.setprofile else [None]:
                on_line(frame.f_code, number)
        return hook

    if not get():
        put(hook)  # type: ignore[arg-type]
    try:
        yield
    finally:
        # Python calls no hook from a debugger's prompt.
        if get() is not hook or not is_called:
            on_failure()
        if get() is hook:
            put(None)
