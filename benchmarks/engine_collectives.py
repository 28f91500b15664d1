"""The cost of adding in the order of the ranks, against gloo's own all-reduce and stock DDP.

    python benchmarks/engine_collectives.py [--ranks N]

The ranks are processes on this machine, each with one thread. The two sides take turns.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

GOAL, ROUNDS = 1.3, 7


def seconds(work, context, repeats):
    with context():
        work()
        dist.barrier()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - start) / repeats


def compare(name, work, repeats, goal=None):
    sides = contextlib.nullcontext, ikt.same_bits
    rounds = [[seconds(work, side, repeats) for side in sides] for _ in range(ROUNDS)]
    stock, ours = map(statistics.median, zip(*rounds, strict=True))
    verdict = f"  goal {goal}×: {'met' if ours <= goal * stock else 'missed'}" if goal else ""
    if dist.get_rank() == 0:
        print(f"{name:24}{stock * 1e3:9.2f} ms{ours * 1e3:9.2f} ms{ours / stock:7.2f}×{verdict}")


def rank_main(rank, count, store):
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    ik.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=count)
    # DDP's first bucket holds 1 MiB, and the others 25.
    for kibibytes, repeats in ((4, 50), (1024, 30), (25 * 1024, 5)):
        x = torch.zeros(kibibytes * 256)
        compare(f"all_reduce, {kibibytes} KiB", lambda x=x: dist.all_reduce(x), repeats, GOAL)
    layers = [layer for _ in range(12) for layer in (nn.Linear(1024, 1024), nn.GELU())]
    model, batch = (
        nn.parallel.DistributedDataParallel(nn.Sequential(*layers)),
        torch.randn(64, 1024),
    )
    optimiser = torch.optim.AdamW(model.parameters())

    def step():
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    compare("DDP step, 12.6M weights", step, 2)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    count = parser.parse_args().ranks
    print(f"{f'{count} ranks':24}{'stock':>12}{'engine':>12}")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(rank_main, (count, f"{folder}/store"), count)
