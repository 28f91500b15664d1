"""A procedure's body, set among what it needs in C or in CUDA."""

from __future__ import annotations

from collections.abc import Callable

from isoarch_kernels.codegen.common import c_type, native
from isoarch_kernels.core.procedure import BLOCK_TERMS, DOT_LANES, Procedure
from isoarch_kernels.core.views import View

_ORDER = f"#define BLOCK_TERMS {BLOCK_TERMS}\n#define DOT_LANES {DOT_LANES}\n"


def _sizes(view: View) -> list[int]:
    return [*view.strides[:2], *view.shape[1:]]


def settings(step: Procedure) -> list[int]:
    """`settings` in procedure.c."""
    views = (*step.reads, *step.writes)
    return [step.cost, step.items, step.workers, *(n for view in views for n in _sizes(view))]


def _body(step: Procedure, start: Callable[[int], str], size: Callable[[int, int], str]) -> str:
    views, lines = (*step.reads, *step.writes), []
    for n, view in enumerate(views):
        apart, stride, rows, columns = (size(n, i) for i in range(4))
        kind, own = c_type(view.dtype), "item" if n < len(views) - step.spares else "worker"
        lines.append(f"{kind} *const at{n} = ({kind} *){start(n)} + {own} * {apart};")
        lines.append(f"const word stride{n} = {stride}, rows{n} = {rows}, columns{n} = {columns};")
    return "\n".join([*lines, step.body])


def c_source(step: Procedure) -> str:
    """The function ik_procedure. It follows the prelude for float64."""
    head = "static void take_item(const crew *c, word item, word worker) {"
    body = _body(step, lambda n: f"c->operands[{n}]", lambda n, i: f"c->s->sizes[{4 * n + i}]")
    return "\n".join([_ORDER, native("procedure.c"), head, body, "}"])


def cuda_prelude() -> str:
    return _ORDER + native("procedure.cuh")


def cuda_body(step: Procedure, start: Callable[[View], str], size: Callable[..., str]) -> str:
    """A block is a worker. `start` and `size` give the kernel's names for a view and a number."""
    views = (*step.reads, *step.writes)
    body = _body(step, lambda n: start(views[n]), lambda n, i: size(_sizes(views[n])[i], "word"))
    loop = f"for (word item = blockIdx.x; item < {size(step.items, 'word')}; item += gridDim.x) {{"
    return "\n".join(["const word worker = blockIdx.x;", loop, body, "}"])
