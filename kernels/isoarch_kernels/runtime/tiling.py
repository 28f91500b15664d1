"""Walk a loop that reads a transposed operand in narrow strips, so that each line is used whole."""

from __future__ import annotations

from dataclasses import replace

from isoarch_kernels.plan import Map, Plan, Step, View

STRIP = 32
FEWEST_COLUMNS = 8 * STRIP


def tile_transposes(plan: Plan) -> Plan:
    return replace(plan, steps=tuple(part for step in plan.steps for part in _tiled(step)))


def _is_transposed(view: View) -> bool:
    return abs(view.strides[-2]) == 1 and abs(view.strides[-1]) >= STRIP


def _tiled(step: Step) -> list[Step]:
    columns = step.writes[0].shape[-1]
    if not isinstance(step, Map) or columns < FEWEST_COLUMNS:
        return [step]
    if not any(map(_is_transposed, step.reads)):
        return [step]
    strips, rest = divmod(columns, STRIP)
    parts = [_part(step, 0, strips, STRIP)]
    if rest:
        parts.append(_part(step, columns - rest, 1, rest))
    return parts


def _part(step: Map, start: int, strips: int, width: int) -> Step:
    reads = tuple(_in_strips(view, start, strips, width) for view in step.reads)
    writes = tuple(_in_strips(view, start, strips, width) for view in step.writes)
    return Map(step.program, reads, writes)


def _in_strips(view: View, start: int, strips: int, width: int) -> View:
    *outer, row, column = view.strides
    shape = (*view.shape[:-2], strips, view.shape[-2], width)
    strides = (*outer, width * column, row, column)
    return View(view.buffer, shape, strides, view.offset + start * column)
