"""Walk a loop that reads a transposed operand in narrow strips, so that each line is used whole."""

from __future__ import annotations

from dataclasses import replace

from isoarch_kernels.core.plan import Map, Plan, Step
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import View

STRIP = 32
FEWEST_COLUMNS = 8 * STRIP


def tile_transposes(plan: Plan) -> Plan:
    return replace(plan, steps=tuple(part for step in plan.steps for part in _tiled(step)))


def _is_transposed(view: View) -> bool:
    return abs(hint(view.strides[-2])) == 1 and abs(hint(view.strides[-1])) >= STRIP


def _tiled(step: Step) -> list[Step]:
    columns = step.writes[0].shape[-1]
    if not isinstance(step, Map) or hint(columns) < FEWEST_COLUMNS:
        return [step]
    if not any(map(_is_transposed, step.reads)) or columns < STRIP:
        return [step]
    strips, rest = columns // STRIP, columns % STRIP
    return [_part(step, 0, strips, STRIP), _part(step, columns - rest, 1, rest)]


def _part(step: Map, start: int, strips: int, width: int) -> Step:
    """It may be empty."""
    reads = tuple(_in_strips(view, start, strips, width) for view in step.reads)
    writes = tuple(_in_strips(view, start, strips, width) for view in step.writes)
    return Map(step.program, reads, writes)


def _in_strips(view: View, start: int, strips: int, width: int) -> View:
    *outer, row, column = view.strides
    shape = (*view.shape[:-2], strips, view.shape[-2], width)
    strides = (*outer, width * column, row, column)
    return View(view.buffer, shape, strides, view.offset + start * column)
