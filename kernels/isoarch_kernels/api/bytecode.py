"""What a function's code shows of the state that it may read."""

from __future__ import annotations

import dis
import functools
import itertools
import re
import types
from collections.abc import Iterator

# Code that names one of these can make a Python number of an array's elements.
_TO_NUMBERS = {"float", "int", "bool", "complex", "item", "tolist", "any", "all", "math"}
_TO_NUMBERS |= {"argmax", "argmin", "argsort", "nonzero", "searchsorted", "astype", "tobytes"}
_CHOOSING_BUILTINS = {"max", "min", "sorted", "round", "filter"}
_TRUTH_TEST = re.compile(r".*JUMP.*_IF_(TRUE|FALSE).*|UNARY_NOT")


def _blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _blocks(constant)


def _steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    return (step for block in _blocks(code) for step in dis.get_instructions(block))


def opens_files(code: types.CodeType) -> bool:
    return "open" in names(code) and any(
        (step.opname, step.argval) == ("LOAD_GLOBAL", "open") for step in _steps(code)
    )


def names(code: types.CodeType) -> set[str]:
    """The globals and attributes that it names."""
    return {name for block in _blocks(code) for name in block.co_names}


@functools.lru_cache(1024)
def may_read_elements(code: types.CodeType) -> bool:
    """Whether an array's elements could steer it, and leave no array in the trace."""
    return not _TO_NUMBERS.isdisjoint(names(code)) or any(
        step.opname == "COMPARE_OP"
        or (step.opname == "LOAD_GLOBAL" and step.argval in _CHOOSING_BUILTINS)
        or (_TRUTH_TEST.fullmatch(step.opname) and before.opname != "IS_OP")
        for before, step in itertools.pairwise(_steps(code))
    )
