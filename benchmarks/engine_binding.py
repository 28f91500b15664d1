"""What a captured weight costs in memory, and what a new sequence length costs in time.

    python benchmarks/engine_binding.py [--device DEVICE]

The time of a length is that of its first call, less the best of its later ones.
"""

import argparse
import resource
import statistics
import time

import numpy as np

import isoarch_kernels as ik
from isoarch_kernels.runtime import cache

LAYERS, WIDTH, HEADS, VOCABULARY, POSITIONS = 6, 64, 4, 100, 1024
LENGTHS = [*range(8, 40), 64, 100, 255, 256, 300]


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def weight_copies(device):
    weight = np.ones((8660, 8660), "float32")
    before = peak_bytes()
    function = ik.jit(lambda x: x @ weight.T, device)
    for shape in [(8660,), (1, 8660), (2, 8660), (3, 8660), (2, 2, 8660)]:
        assert (function(np.ones(shape, "float32")) == 8660).all()
    return weight.nbytes, (peak_bytes() - before) / weight.nbytes


def transformer(tokens, table, positions, layers):
    n = tokens.shape[0]
    x, order = table[tokens] + positions[:n], ik.arange(n)
    for qkv, out, up, down, scale, shift in layers:
        parts = ik.chunk(ik.layer_norm(x, scale, shift) @ qkv, 3, 1)
        heads = [part.reshape(n, HEADS, -1).permute(1, 0, 2) for part in parts]
        mixed = ik.attention(*heads, order[:, None] >= order)
        x = x + mixed.permute(1, 0, 2).reshape(n, -1) @ out
        hidden = ik.layer_norm(x, scale, shift) @ up
        x = x + (0.5 * hidden * (1 + ik.erf(hidden * 0.7071067811865476))) @ down
    return ik.layer_norm(x) @ table.T


def new_lengths(device):
    rng = np.random.default_rng(0)

    def weights(*shapes):
        return [rng.standard_normal(shape, np.float32) / 8 for shape in shapes]

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    layers = [weights(*shapes, WIDTH, WIDTH) for _ in range(LAYERS)]
    given = *weights((VOCABULARY, WIDTH), (POSITIONS, WIDTH)), layers
    function = ik.jit(transformer, device)

    def seconds(n):
        tokens, start = np.arange(n) % VOCABULARY, time.thread_time()
        function(tokens, *given)
        return time.thread_time() - start

    first = seconds(7)
    fetched, fetch = [], cache.fetch
    cache.fetch = lambda *args: fetched.append(args) or fetch(*args)
    costs = [seconds(n) - min(seconds(n) for _ in range(3)) for n in LENGTHS]
    return first, costs, len(fetched)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    ik.set_num_threads(1)
    size, copies = weight_copies(device)
    first, costs, compiled = new_lengths(device)
    print("| Measure | Figure |\n|---|---|")
    print(
        f"| Copies of a captured weight of {size / 1e6:.0f} MB, after five shapes | {copies:.2f} |"
    )
    print(f"| The first length of a {LAYERS}-layer transformer | {first * 1e3:.0f} ms |")
    middle, worst = statistics.median(costs) * 1e3, max(costs) * 1e3
    print(
        f"| Each of {len(costs)} new lengths: median, and worst | {middle:.1f} ms, {worst:.1f} ms |"
    )
    print(f"| Kernels compiled or loaded for them | {compiled} |")


if __name__ == "__main__":
    main()
