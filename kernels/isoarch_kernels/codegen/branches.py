"""Skip the costly side of a `select` when no element takes it.

Only instructions whose values reach nothing but that side are skipped, so no result can change.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from isoarch_kernels.core.scalar import ON_OPERANDS, Program

# A side is skipped if it costs this many plain instructions. Less isn't worth a wrong prediction.
WORTH_SKIPPING = 64

# A select's number, and which of its arguments the side is: 1 or 2.
_Side: TypeAlias = tuple[int, int]
Block: TypeAlias = "Sequence[int | Branch]"


class Branch(NamedTuple):
    """The body computes `value`, which matters only where `condition` is `when`."""

    condition: int
    when: bool
    value: int
    body: Block


def _shared(a: tuple[_Side, ...], b: tuple[_Side, ...]) -> tuple[_Side, ...]:
    pairs = enumerate(zip(a, b, strict=False))
    return a[: next((i for i, (x, y) in pairs if x != y), len(b))]


def _sides(program: Program) -> dict[int, tuple[_Side, ...]]:
    """For each instruction, the sides that all its uses lie within, the outermost first."""
    found: dict[int, tuple[_Side, ...]] = dict.fromkeys(program.results, ())
    for number, (opcode, _, args, _) in reversed(list(enumerate(program.instructions))):
        # Operands are read in their turn, since a result may be stored over one.
        if opcode in (*ON_OPERANDS, "const") or number not in found:
            found[number] = ()
        for position, arg in enumerate(args):
            side = ((number, position),) if opcode == "select" and position else ()
            use = found[number] + side
            found[arg] = _shared(found.get(arg, use), use)
    return found


def branched(program: Program) -> Block:
    """The instructions' numbers, in an order to run them. A branch comes before its select."""
    instructions, sides = program.instructions, _sides(program)
    costs: Counter[_Side] = Counter()
    for number, instruction in enumerate(instructions):
        costs.update(dict.fromkeys(sides[number], instruction.cost))
    blocks: dict[_Side | None, list[int | Branch]] = {}
    for number, (_, _, args, _) in enumerate(instructions):
        within = [side for side in sides[number] if costs[side] >= WORTH_SKIPPING]
        block = blocks.setdefault(within[-1] if within else None, [])
        for position in (1, 2):
            if body := blocks.pop((number, position), None):
                block.append(Branch(args[0], position == 1, args[position], body))
        block.append(number)
    return blocks[None]
