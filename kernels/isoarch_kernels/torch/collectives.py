"""torch.distributed's collectives, whose sums are taken in the order of the ranks.

Each rank is sent everyone's terms for its own share of the elements, adds them in the engine, and
sends the totals back. That moves as many bytes as a ring does. Every element gets the same
`((x0 + x1) + x2) + ...`, so neither the shares nor the buckets change a bit.

The messages are the process group's own, with a tag for each call. So calls overlap one another,
and the backward pass, and a peer that dies is gloo's own error.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch.rules.table import dtype_of

aten = torch.ops.aten
# Runs one operator in the engine.
Run = Callable[[Any, Sequence[Any], dict[str, Any]], Any]

MOVE_ONLY = {
    *("allgather_", "_allgather_base_", "allgather_coalesced_", "allgather_into_tensor_coalesced_"),
    *("alltoall_", "alltoall_base_", "broadcast_", "gather_", "scatter_", "check_for_nan"),
    *("send", "recv_", "recv_any_source_"),
}
BARRIERS = {"barrier", "monitored_barrier_"}
_COMBINE = {
    "SUM": aten.add.out,
    "AVG": aten.add.out,
    "PRODUCT": aten.mul.out,
    "MIN": aten.minimum.out,
    "MAX": aten.maximum.out,
}
# Up to this size, one round of whole tensors is faster than two of shares. Between two ranks it
# sends no more, and only adds more.
_SMALL_BYTES, _SMALL_BYTES_FOR_TWO = 1 << 16, 1 << 22
# Programs' own tags are small numbers.
_FIRST_TAG, _TAGS = 0x6A000000, 1 << 24
_WORKERS = 8


class _Line:
    """A group's calls in flight. Every rank makes them in one order, so their tags agree."""

    def __init__(self) -> None:
        self.calls = itertools.count()
        self.workers = futures.ThreadPoolExecutor(_WORKERS, "isoarch-collective")
        self.pending: set[futures.Future[None]] = set()


_lines: weakref.WeakKeyDictionary[Any, _Line] = weakref.WeakKeyDictionary()


class _Thread(threading.local):
    is_waiting = False
    # C++ does not keep a Python object alive, so the latest is held until its caller has it.
    latest: Any = None


_thread = _Thread()


class _Exchange(NamedTuple):
    group: Any
    tag: int
    how: str
    run: Run

    def _swap(self, sent: dict[int, Any], received: dict[int, Any]) -> None:
        """By the peer's rank."""
        works = [
            start([x], peer, self.tag)
            for start, messages in ((self.group.recv, received), (self.group.send, sent))
            for peer, x in messages.items()
            if peer != self.group.rank() and x.numel()
        ]
        for work in works:
            work.wait()

    def scatter_sums(self, terms: dict[int, Any], total: Any) -> None:
        """`terms` has what this rank gives to each that takes a total."""
        rank, size = self.group.rank(), self.group.size()
        if rank not in terms:
            self._swap(terms, {})
            return
        parts = [terms[i] if i == rank else torch.empty_like(terms[rank]) for i in range(size)]
        self._swap(terms, dict(enumerate(parts)))
        running = parts[0]
        for i in range(1, size):
            # Only the last step may write the total, which may be this rank's own term.
            out = total if i == size - 1 else parts[int(rank == 0)]
            # Each of these commutes, and the engine writes in place over its first operand.
            pair = (parts[i], running) if out is parts[i] else (running, parts[i])
            running = self.run(_COMBINE[self.how], pair, {"out": out})
        if size == 1:
            total.copy_(running)
        if self.how == "AVG":
            self.run(aten.div_.Scalar, (total, size), {})

    def reduce(self, x: Any, takers: Sequence[int]) -> None:
        rank, size = self.group.rank(), self.group.size()
        if x.nbytes <= (_SMALL_BYTES_FOR_TWO if size == 2 else _SMALL_BYTES):
            self.scatter_sums(dict.fromkeys(takers, x), x)
            return
        shares = dict(enumerate(x.tensor_split(size)))
        total = shares[rank] if rank in takers else torch.empty_like(shares[rank])
        self.scatter_sums(shares, total)
        self._swap(dict.fromkeys(takers, total), shares if rank in takers else {})


def _flat(x: Any) -> Any:
    return x.data.cpu().contiguous().view(-1)


@contextlib.contextmanager
def _written(x: Any) -> Iterator[Any]:
    flat = _flat(x)
    yield flat
    if flat.data_ptr() != x.data_ptr():
        x.data.copy_(flat.view(x.shape))


def _reduce(exchange: _Exchange, given: Sequence[Any], root: int | None = None) -> None:
    for x in given:
        with _written(x) as flat:
            exchange.reduce(flat, range(exchange.group.size()) if root is None else [root])


def _reduce_scatter(exchange: _Exchange, outputs: Sequence[Any], inputs: Sequence[Any]) -> None:
    size = exchange.group.size()
    for output, given in zip(outputs, inputs, strict=True):
        terms = list(map(_flat, given) if type(given) is list else _flat(given).tensor_split(size))
        if len(terms) != size or not _fit(terms, output, exchange.group.rank(), given):
            raise RuntimeError(
                f"reduce_scatter takes a share for each of {size} ranks, and this rank's must "
                "have the output's size and dtype"
            )
        with _written(output) as flat:
            exchange.scatter_sums(dict(enumerate(terms)), flat)


def _fit(terms: Sequence[Any], output: Any, rank: int, given: Any) -> bool:
    alike = [terms[rank]] if type(given) is list else terms
    return all((x.dtype, x.numel()) == (output.dtype, output.numel()) for x in alike)


class _Form(NamedTuple):
    work: Callable[..., None]
    inputs: int  # this many arguments come before the group; the first takes the result
    has_root: bool = False
    is_bare: bool = False  # they are tensors, and not lists of them


REDUCTIONS = {
    "allreduce_": _Form(_reduce, 1),
    "allreduce_coalesced_": _Form(_reduce, 1),
    "reduce_": _Form(_reduce, 1, has_root=True),
    "reduce_scatter_": _Form(_reduce_scatter, 2),
    "reduce_scatter_tensor_coalesced_": _Form(_reduce_scatter, 2),
    "_reduce_scatter_base_": _Form(_reduce_scatter, 2, is_bare=True),
}


@functools.cache
def _work_type() -> type:
    """A build of PyTorch may have no `Work`."""

    class Work(dist.Work):  # type: ignore[misc]
        def __init__(self, future: Any) -> None:
            super().__init__()
            self.future = future

        def wait(self, timeout: Any = None) -> bool:
            if timeout:
                is_done = threading.Event()
                self.future.add_done_callback(lambda _: is_done.set())
                if not is_done.wait(timeout.total_seconds()):
                    raise RuntimeError("Operation timed out!")
            self.future.wait()
            return True

        def get_future(self) -> Any:
            return self.future

        def is_completed(self) -> bool:
            return bool(self.future.done())

        def result(self) -> Any:
            return self.future.wait()

    return Work


def _start(line: _Line, compute: Callable[[], None], results: list[Any], is_async: bool) -> Any:
    def finish() -> None:
        with _disable_current_modes(), torch.inference_mode():
            compute()

    if _thread.is_waiting or not is_async:
        finish()
        (done := torch.futures.Future()).set_result(results)
        return torch._C._distributed_c10d._create_work_from_future(done)
    # Only an error that a callback raises is an error to C++ too, where DDP waits.
    ended = torch.futures.Future()
    _thread.latest = _work_type()(ended.then(lambda x: x.value().result() or results))
    running = line.workers.submit(finish)
    line.pending.add(running)
    running.add_done_callback(line.pending.discard)
    running.add_done_callback(ended.set_result)
    return _thread.latest


def reduction(run: Run, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    form = REDUCTIONS[op.overloadpacket.__name__]
    named = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
    given = [[x] if form.is_bare else x for x in args[: form.inputs]]
    if not any(x.is_floating_point() or x.is_complex() for x in given[0]):
        return op(*args, **kwargs)  # Integers have one total in any order.
    if not hasattr(named["reduce_op"], "op"):
        raise UnsupportedError(f"PyTorch {torch.__version__} hides its ReduceOp. Use 2.13 or later")
    how = dist.ReduceOp.RedOpType(named["reduce_op"].op()).name
    group = dist.ProcessGroup.unbox(named["process_group"])
    _check(group, how, given[0], is_one="coalesced" not in op.name())
    line = _lines.get(group) or _lines.setdefault(group, _Line())
    exchange = _Exchange(group, _FIRST_TAG + next(line.calls) % _TAGS, how, run)
    root = [named["root_rank"]] if form.has_root else []
    if not all(0 <= rank < group.size() for rank in root):
        raise RuntimeError(f"invalid root rank: {root[0]}")
    compute = functools.partial(form.work, exchange, *given, *root)
    work = _start(line, compute, given[0], named.get("async_op", True)).boxed()
    return (args[0], work) if len(op._schema.returns) == 2 else work


def _check(group: Any, how: str, results: Sequence[Any], is_one: bool) -> None:
    if how not in _COMBINE:
        raise UnsupportedError(f"it has no rule for ReduceOp.{how} of floats")
    if is_one and len(results) != 1:
        raise UnsupportedError("it takes one tensor from each rank")
    for x in results:
        dtype_of(x.dtype)
        if x.layout is not torch.strided:
            raise UnsupportedError(f"the engine has no {x.layout} tensors")
    if torch.device("cpu") not in group._device_types or not isinstance(
        group._get_backend(torch.device("cpu")), dist.ProcessGroupGloo
    ):
        raise UnsupportedError('the engine adds over gloo alone. Use init_process_group("gloo")')


def barrier(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """As gloo's does, it first waits for the group's earlier calls."""
    if line := _lines.get(dist.ProcessGroup.unbox(args[1])):
        futures.wait(line.pending.copy())
    return op(*args, **kwargs)


def functional(op: Any, *args: Any, **kwargs: Any) -> Any:
    """These make the calls above from C++, which can't keep a `Work` of ours: so they wait."""
    _thread.is_waiting = True
    try:
        return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
    finally:
        _thread.is_waiting = False
