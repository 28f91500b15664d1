"""Time each operator in the engine against PyTorch eager, on one thread, by CPU time.

A cell is PyTorch's time over the engine's, so above 1 the engine is faster. A dash means that
PyTorch can't run the case, or has no gradient for it. The rules that no case reaches are listed
last. In eager mode PyTorch itself runs the operators that only move data, so those are left out.
"""

import argparse
import contextlib
import ctypes
import fnmatch
import itertools
import math
import statistics
import time
import warnings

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
ROUNDS, ROUND_SECONDS, GOAL = 3, 0.004, 0.5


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


def least_time(run):
    least, end = math.inf, time.thread_time() + ROUND_SECONDS
    while (start := time.thread_time()) < end or least == math.inf:
        run()
        least = min(least, time.thread_time() - start)
    return least


def times(work):
    """PyTorch's and the engine's. They take turns, and the first round also warms up."""
    least = [math.inf, math.inf]
    for _, (side, block) in itertools.product(
        range(ROUNDS), enumerate([contextlib.nullcontext, ikt.same_bits])
    ):
        with block():
            least[side] = min(least[side], least_time(work()))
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


def sweep(names, columns):
    speeds = {column: {} for column in columns}
    print("| |", " | ".join(map(" ".join, columns)), "|\n|---|" + "--:|" * len(columns))
    for name in names:
        cells = []
        for column in columns:
            settings = (values[key] for values, key in zip(CHOICES.values(), column, strict=True))
            if (work := work_of(name, *settings)) is None:
                cells.append("-")
                continue
            try:
                theirs, ours = times(work)
            except ik.UnsupportedError:
                cells.append("refused")
                continue
            speeds[column][name] = theirs / ours
            cells.append(f"{theirs / ours:.2f}× ({ours * 1e6:,.0f} µs)")
        print("|", " | ".join([name, *cells]), "|", flush=True)
    return speeds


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
    torch.set_num_threads(1)
    ik.set_num_threads(1)
    chosen = [[options[option]] if options[option] else CHOICES[option] for option in CHOICES]
    for column, speeds in sweep(names, list(itertools.product(*chosen))).items():
        if speeds:
            slow = sorted((name for name in speeds if speeds[name] < GOAL), key=speeds.get)
            mean = statistics.geometric_mean(speeds.values())
            print(f"\n{' '.join(column)}: a geometric mean of {mean:.2f}× over {len(speeds)}.")
            print(f"Below {GOAL}×, the slowest first: {', '.join(slow) or 'none'}.")
    print(f"\nRules with no case: {', '.join(rules_without_case()) or 'none'}.")


if __name__ == "__main__":
    main()
