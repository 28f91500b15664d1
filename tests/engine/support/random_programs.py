"""Seeded programs that mix elementwise operations, chunks, concatenations, views and sums."""

import random

import isoarch_kernels as ik
from suite.inputs import arrays


def _fits(a, b):
    return all(m == n or 1 in (m, n) for m, n in zip(a.shape, b.shape, strict=True))


def _step(rng, values):
    x = rng.choice(values[-4:])
    axis = rng.randrange(2)
    y = rng.choice([v for v in values if _fits(x, v)])
    beside = [v for v in values if v.shape[1 - axis] == x.shape[1 - axis] and v.size < 100]
    choices = [
        lambda: [x + y],
        lambda: [x * y],
        lambda: [x - y * 0.5],
        lambda: [ik.where(x > y, x, y)],
        lambda: [rng.choice([ik.relu, ik.neg, ik.sigmoid])(x)],
        lambda: ik.chunk(x, rng.randint(1, 3), axis),
        lambda: [ik.cat([x, *rng.sample(beside, min(2, len(beside)))], axis)],
        lambda: [rng.choice([x.T, x.reshape(x.shape[::-1]), x[:, x.shape[1] // 2 :], x * 1])],
        lambda: [rng.choice([x.sum(axis, keepdims=True), (x @ x.T).T])],
    ]
    return rng.choice(choices)()


def random_program(seed, steps=18):
    """A function that returns some values and their gradients, and its inputs."""

    def forward(*inputs):
        rng, values = random.Random(seed), list(inputs)
        for _ in range(steps):
            values += _step(rng, values)
        return [*values[-3:], *rng.sample(values, 3)]

    def function(*inputs):
        results, pull_back = ik.vjp(forward, *inputs)
        return results, pull_back(results)

    return function, arrays(seed, [(1, 6), (4, 1), (4, 6), (4, 6)], limit=1.0)
