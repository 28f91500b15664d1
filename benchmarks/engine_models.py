"""Whole models on the engine, beside PyTorch eager, Inductor and ONNX Runtime.

    python benchmarks/engine_models.py [--threads N]... [--without PART]... [--device cuda] [ROW]...
    python benchmarks/engine_models.py --errors [ROW]...
    python benchmarks/engine_models.py --first-call [ROW]...

It downloads the pretrained models by name; the rest have random weights. A ratio of speeds above 1
means that the engine is faster. The limit is the longer of two times: the products at the machine's
best rate in float32, and reading the weights once. Peak memory is that of a process which loads the
model and calls it twice. With CPU_TIME=1 and one thread, other programs' turns are not timed.
"""

import argparse
import contextlib
import copy
import functools
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from engine_rows import ROWS, Inference, Training
from engine_workloads import clock, print_header
from torch.utils.flop_counter import FlopCounterMode

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

ROUNDS, LEAST_SECONDS = 5, 4.0
PARTS = ("compiled", "uncompiled", "inductor", "onnx", "limit", "memory")
BACKENDS = {"compiled": "isoarch", "inductor": "inductor"}
# Each column of speeds: its title, and whose time is divided by whose.
RATIOS = [
    ("PyTorch eager", "eager", "compiled"),
    ("The same, not compiled", "eager", "uncompiled"),
    ("Inductor", "inductor", "compiled"),
    ("ONNX Runtime", "onnx", "compiled"),
]


def in_onnx_runtime(work, model):
    import onnxruntime

    forward, x = work.bound(model, model)
    exported = torch.onnx.export(forward.eval(), (x,), input_names=["x"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)
    return lambda: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


def takes_part(who, row, model):
    """ONNX Runtime's CPU kernels are for inference, and have no bfloat16."""
    weight = next(model.parameters())
    is_plain = isinstance(row.work, Inference) and weight.dtype is torch.float32 and weight.is_cpu
    return who != "onnx" or (is_plain and row.has_onnx)


def contender(who, row, model):
    """A call that does the row's work, and gives its seconds and its result."""
    block = ikt.same_bits if who in ("compiled", "uncompiled") else contextlib.nullcontext
    model = copy.deepcopy(model) if isinstance(row.work, Training) else model
    with block():
        function = torch.compile(model, backend=BACKENDS[who]) if who in BACKENDS else model
        call = in_onnx_runtime(row.work, model) if who == "onnx" else row.work(model, function)

    def timed():
        with block():
            start = clock()
            result = call()
            if result.is_cuda:
                torch.cuda.synchronize()
            return clock() - start, result

    return timed


def best(call, count=5):
    def seconds():
        start = clock()
        call()
        return clock() - start

    return min(seconds() for _ in range(count))


@functools.cache
def machine_rates():
    """The best operations a second in a product, and bytes a second in a sum, of either library."""
    a, large = torch.ones(1024, 1024), torch.ones(1 << 26)
    product = min(best(lambda: a @ a), best(lambda: ik.matmul(a.numpy(), a.numpy())))
    reading = min(best(large.sum), best(lambda: ik.sum(large.numpy())))
    return 2 * len(a) ** 3 / product, large.nbytes / reading


def limit(row, model):
    call = contender("eager", row, model)
    with FlopCounterMode(display=False) as counter:
        call()
    operations, reading = machine_rates()
    weights = sum(x.nbytes for key, x in model.named_parameters() if "embeddings" not in key)
    return max(counter.get_total_flops() / operations, row.passes * weights / reading)


def least_seconds(calls):
    for _ in range(2):
        wanted, *others = (call()[1] for call in calls.values())
        tolerance = 0.1 if wanted.dtype is torch.bfloat16 else 1e-4
        for who, x in zip(list(calls)[1:], others, strict=True):
            assert (x - wanted).abs().max() <= tolerance * wanted.abs().max(), who
    rounds, end = [], time.perf_counter() + LEAST_SECONDS
    while len(rounds) < ROUNDS or time.perf_counter() < end:
        rounds.append([time.sleep(0.02) or call()[0] for call in calls.values()])
    return dict(zip(calls, np.min(rounds, 0), strict=True))


def cells(name, parts, device):
    row = ROWS[name]
    torch.compiler.reset()
    model = row.load().to(device)
    racing = [who for who in ("eager", *parts) if who not in ("limit", "memory")]
    calls = {who: contender(who, row, model) for who in racing if takes_part(who, row, model)}
    seconds = least_seconds(calls)
    ours = "compiled" if "compiled" in parts else "uncompiled"
    found = {"Work": row.label, "Engine": f"{seconds[ours] * 1e3 / row.passes:.1f} ms"}
    for title, theirs, own in RATIOS:
        if theirs in racing and own in racing:
            found[title] = f"{seconds[theirs] / seconds[own]:.2f}×" if theirs in calls else ""
    if "limit" in parts:
        found["Share of the limit"] = f"{limit(row, model) / seconds[ours]:.0%}"
    if "memory" in parts:
        peak, usual = (apart(who, name)[1] for who in (ours, "eager"))
        found["Peak memory"] = f"{peak:,.0f} MB, {peak / usual:.2f}× eager's"
    return found


def speed(names, parts, device):
    for is_aside in (False, True):
        for i, name in enumerate(name for name in names if ROWS[name].is_aside == is_aside):
            found = cells(name, parts, device)
            if i == 0:
                print_header("Work kept aside" if is_aside else "Work", *list(found)[1:])
            print(f"| {' | '.join(found.values())} |", flush=True)


def errors(names):
    print_header("RMS error against float64", "Engine", "PyTorch eager", "Ratio")
    for row in (ROWS[name] for name in names if not isinstance(ROWS[name].work, Training)):
        model = row.load()
        torch.compiler.reset()
        ours, theirs = (contender(who, row, model)()[1] for who in ("compiled", "eager"))
        truth = contender("eager", row, model.double())()[1]
        a, b = (float((x - truth).square().mean().sqrt()) for x in (ours, theirs))
        print(f"| {row.label} | {a:.2g} | {b:.2g} | {a / b:.2f} |", flush=True)


def first_call(who, name):
    """In this process: the first call's seconds, and the peak megabytes after two."""
    call = contender(who, ROWS[name], ROWS[name].load())
    seconds, _ = call()[0], call()
    # `getrusage` would count the parent's peak too.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(seconds, int(peak) / 1024)


def apart(who, name, **env):
    command = [sys.executable, __file__, "--first-call-of", who, name]
    env = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads()), **env}
    output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout
    return list(map(float, output.split()))


def first_calls(names):
    print_header("Work", "First call", "Inductor's")
    for name in names:
        found = []
        for who in BACKENDS:
            with tempfile.TemporaryDirectory() as folder:
                caches = {"ISOARCH_CACHE": folder, "TORCHINDUCTOR_CACHE_DIR": folder}
                # A thread's CPU time would leave out the C compiler.
                found.append(apart(who, name, **caches, CPU_TIME=""))
        print(f"| {ROWS[name].label} | {found[0][0]:.0f} s | {found[1][0]:.0f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--threads", type=int, action="append", help="default: one, then all")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--without", action="append", default=[], choices=PARTS)
    parser.add_argument("--errors", action="store_true", help="measure accuracy instead")
    parser.add_argument("--first-call", action="store_true", help="with empty caches")
    parser.add_argument("--first-call-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"unknown row {unknown[0]}")
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    names = options.rows or list(ROWS)
    if options.first_call_of:
        return first_call(options.first_call_of, names[0])
    if options.errors or options.first_call:
        return errors(names) if options.errors else first_calls(names)
    on_cpu_only = ("onnx", "limit", "memory") if options.device == "cuda" else ()
    parts = [part for part in PARTS if part not in (*options.without, *on_cpu_only)]
    if "compiled" not in parts and "uncompiled" not in parts:
        parser.error("the engine must run compiled, uncompiled or both")
    if "onnx" in parts and not importlib.util.find_spec("onnxruntime"):
        parser.error("install onnxruntime and onnxscript, or give --without onnx")
    torch.backends.cudnn.allow_tf32 = False
    for threads in options.threads or dict.fromkeys([1, len(os.sched_getaffinity(0))]):
        print("\n### 1 thread" if threads == 1 else f"\n### {threads} threads")
        torch.set_num_threads(threads)
        ik.set_num_threads(threads)
        machine_rates.cache_clear()
        speed(names, parts, options.device)
    return None


if __name__ == "__main__":
    main()
