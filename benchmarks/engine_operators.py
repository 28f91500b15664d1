"""Time each operator in the engine against PyTorch eager.

A cell is PyTorch's time over the engine's, so above 1 the engine is faster. A dash means that
PyTorch can't run the case, or has no gradient for it. The rules that no case reaches are listed
last. In eager mode PyTorch itself runs the operators that only move data, so those are left out.
"""

import argparse
import contextlib
import ctypes
import fnmatch
import functools
import itertools
import math
import statistics
import time
import warnings
from pathlib import Path

import torch
from engine_operator_cases import CASES, call_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.torch.rules import table

CHOICES = {
    "size": {"small": 8, "large": 1024},
    "dtype": {"float32": torch.float32, "bfloat16": torch.bfloat16},
    "direction": {"forward": False, "backward": True},
}
GOAL = 0.5
# The first call compiles, and the second may still be given fresh pages.
FEWEST_CALLS, ROUND_SECONDS = 3, 0.004
RESULTS = Path(__file__).parent / "results" / "engine_operators.md"


def work_of(name, n, dtype, is_backward):
    """A function that does the work to time, or None if PyTorch can't."""
    try:
        function, given = call_of(name, n, dtype)
        function(*given)
    except NotImplementedError:
        return None
    except RuntimeError:
        if dtype is torch.float32:
            raise
        return None
    if not is_backward:
        return lambda: lambda: function(*given)
    variables = [x.requires_grad_() for x in given if torch.is_tensor(x) and x.is_floating_point()]

    def after_forward():
        result = tree_leaves(function(*given))[0]
        seed = torch.ones_like(result)
        options = {"retain_graph": True, "allow_unused": True}
        return lambda: torch.autograd.grad(result, variables, seed, **options)

    try:
        after_forward()()
    except (RuntimeError, ValueError):
        return None
    return after_forward


def least_time(run, clock):
    found, end = [], clock() + ROUND_SECONDS
    while (start := clock()) < end or len(found) < FEWEST_CALLS:
        run()
        found.append(clock() - start)
    return min(found)


def times(work, rounds, clock):
    """PyTorch's and the engine's. They take turns."""
    least = [math.inf, math.inf]
    for _, (side, block) in itertools.product(
        range(rounds), enumerate([contextlib.nullcontext, ikt.same_bits])
    ):
        with block():
            least[side] = min(least[side], least_time(work(), clock))
    return least


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.add(table.operator(op).name)
        return op(*args, **kwargs or {})


def rules_without_case():
    recorder = Recorder()
    for name, is_backward in itertools.product(CASES, (False, True)):
        if work := work_of(name, CHOICES["size"]["small"], torch.float32, is_backward):
            with recorder:
                work()()
    reached = recorder.names | CASES.keys()
    # An operator with a dot in its name is the engine's own, which PyTorch lacks.
    rules = {name for name, rule in table.RULES.items() if not rule.moves and "." not in name}
    return sorted(rules - reached)


def row(*cells):
    return f"| {' | '.join(cells)} |"


def table_head(first, columns):
    return row(first, *map(" ".join, columns)) + "\n|---|" + "--:|" * len(columns)


def summary(speeds):
    slow = sum(speed < GOAL for speed in speeds)
    return f"{statistics.geometric_mean(speeds):.2f}×; {slow} of {len(speeds)}" if speeds else "-"


def sweep(names, columns, timed):
    """The lines of a section of the report."""
    speeds = {column: {} for column in columns}
    yield table_head("Case", columns)
    for name in names:
        cells = []
        for column in columns:
            settings = (values[key] for values, key in zip(CHOICES.values(), column, strict=True))
            if (work := work_of(name, *settings)) is None:
                cells.append("-")
                continue
            try:
                theirs, ours = timed(work)
            except ik.UnsupportedError:
                cells.append("refused")
                continue
            speeds[column][name] = theirs / ours
            cells.append(f"{theirs / ours:.2f}× ({ours * 1e6:,.0f} µs)")
        yield row(name, *cells)
    yield f"\nThe geometric means, and how many cases are below {GOAL}×:\n"
    yield table_head("Group", columns)
    for group in (*dict.fromkeys(CASES[name][0] for name in names), "all"):
        within = [name for name in names if group in (CASES[name][0], "all")]
        yield row(group, *(summary([x[n] for n in within if n in x]) for x in speeds.values()))
    for column, found in speeds.items():
        slow = sorted((name for name in found if found[name] < GOAL), key=found.get)
        if slow and "large" in column:
            yield f"\nBelow {GOAL}× in {' '.join(column)}, the slowest first: {', '.join(slow)}."


def report(names, columns, thread_counts, rounds):
    yield "# The rows of `engine_operators.py`\n"
    yield "[The manual](../../docs/reference/benchmarks.md#each-operator) has the hardware and the"
    yield "goals. A cell is PyTorch eager's time over the engine's, and then the engine's."
    for threads in thread_counts:
        torch.set_num_threads(threads)
        ik.set_num_threads(threads)
        clock = time.thread_time if threads == 1 else time.perf_counter
        yield "\n## 1 thread, by CPU time\n" if threads == 1 else f"\n## {threads} threads\n"
        yield from sweep(names, columns, functools.partial(times, rounds=rounds, clock=clock))
    yield f"\nRules with no case: {', '.join(rules_without_case()) or 'none'}."


def keep_freed_memory():
    """Or else glibc hands it back at whim, and either side may pay for faulting it in again."""
    trim_threshold, mmap_threshold = -1, -3
    for setting, size in ((trim_threshold, 1 << 30), (mmap_threshold, 32 << 20)):
        ctypes.CDLL(None).mallopt(setting, size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="such as sin, '*pool*' or layers"
    )
    for option, values in CHOICES.items():
        parser.add_argument(f"--{option}", choices=values, help="by default, both")
    parser.add_argument("--threads", type=int, action="append", help="by default, one")
    parser.add_argument("--rounds", type=int, default=2, help="the turns that each side takes")
    parser.add_argument("--save", action="store_true", help=f"also write results/{RESULTS.name}")
    options = vars(parser.parse_args())
    names = [
        name
        for name, (group, _) in CASES.items()
        if any(x == group or fnmatch.fnmatch(name, x) for x in options["patterns"])
    ]
    if not names:
        parser.error("no case has such a name")
    warnings.simplefilter("ignore")
    keep_freed_memory()
    chosen = [[options[option]] if options[option] else CHOICES[option] for option in CHOICES]
    columns, lines = list(itertools.product(*chosen)), []
    for line in report(names, columns, options["threads"] or [1], options["rounds"]):
        print(line, flush=True)
        lines.append(line)
    if options["save"]:
        RESULTS.write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
