"""What PyTorch's schemas say of each operator, over all its overloads.

In operators.txt a line of facts is followed by the operators that they hold for:

    pure               none of the following
    random, io, barrier
    writes=N           argument N is changed in place
    updates=N          so is this running statistic, though the schema doesn't say so
    switch=N:NAME      with this argument false or zero, nothing is drawn or updated
    aliases=N          a result may share storage with argument N
    out=N:A+B          an overload has N arguments, and writes its results to the last, A and B
    container          on a list or a dictionary, results may share storage with any argument
    container-writes   and the list or dictionary is changed
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from isoarch.ir import Effect


@dataclass(frozen=True, slots=True, eq=False)
class Operator:
    effects: Effect
    writes: tuple[int, ...]
    updates: tuple[int, ...]
    switches: tuple[tuple[int, str], ...]
    aliases: tuple[int, ...]
    outs: tuple[tuple[int, tuple[str, ...]], ...]
    container: bool
    container_writes: bool


@cache
def operators() -> dict[str, Operator]:
    table: dict[str, Operator] = {}
    operator = _operator([])
    for line in files(__package__).joinpath("operators.txt").read_text("ascii").splitlines():
        if line.startswith(" "):
            table.update(dict.fromkeys(line.split(), operator))
        elif not line.startswith("#"):
            operator = _operator(line.split())
    return table


def _operator(facts: list[str]) -> Operator:
    def named(key: str) -> list[tuple[int, str]]:
        values = [f.partition("=")[2].partition(":") for f in facts if f.startswith(key + "=")]
        return [(int(number), name) for number, _, name in values]

    def numbers(key: str) -> tuple[int, ...]:
        return tuple(number for number, _ in named(key))

    return Operator(
        Effect(sum(Effect[name.upper()] for name in ("random", "io", "barrier") if name in facts)),
        numbers("writes"),
        numbers("updates"),
        tuple(named("switch")),
        numbers("aliases"),
        tuple((count, tuple(names.split("+"))) for count, names in named("out")),
        "container" in facts,
        "container-writes" in facts,
    )
