"""The largest error of each of the engine's functions, in units in the last place.

float32 is measured on all 2³² inputs, against numpy's float64. float64 is sampled, against mpmath.
Exits with 1 if a function is outside its bound.

    nice python benchmarks/engine_accuracy.py [--every N] [FUNCTION]...
    nice python benchmarks/engine_accuracy.py --operators
"""

import argparse
import sys

import mpmath
import numpy as np
import scipy.special

import isoarch_kernels as ik

BLOCK = 1 << 15
SAMPLES = 20_000


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return np.maximum(x, -1e4) * sigmoid(x)


# The bound, then the true function in float64 and in mpmath.
FUNCTIONS = {
    "exp": (2, np.exp, mpmath.exp),
    "log": (2, np.log, mpmath.log),
    "tanh": (2, np.tanh, mpmath.tanh),
    "sigmoid": (4, sigmoid, lambda x: 1 / (1 + mpmath.exp(-x))),
    "silu": (4, silu, lambda x: x / (1 + mpmath.exp(-x))),
    "erf": (2, scipy.special.erf, mpmath.erf),
    "sin": (1, np.sin, mpmath.sin),
    "cos": (1, np.cos, mpmath.cos),
}


def ulps32(got, true):
    """A NaN, an infinity or a sign that is not the rounded true value's is infinitely wrong."""
    rounded = true.astype(np.float32)
    binade = (true.view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    errors = np.abs(got - true) / np.maximum(binade * 2.0**-23, 2.0**-149)
    agree = np.where(np.isnan(true), np.isnan(got), got == rounded)
    errors[~np.isfinite(rounded) & agree] = 0
    wrong_sign = (np.signbit(got) != np.signbit(true)) & ~np.isnan(true)
    errors[np.isnan(errors) | wrong_sign | (np.isinf(rounded) & ~agree)] = np.inf
    return errors


def sweep32(name, every):
    function, truth = ik.jit(getattr(ik, name)), FUNCTIONS[name][1]
    offsets = np.arange(BLOCK, dtype=np.uint32)
    worst = (0.0, 0.0)
    for start in range(0, 1 << 32, BLOCK * every):
        x = (offsets + np.uint32(start)).view(np.float32)
        errors = ulps32(function(x), truth(x.astype(np.float64)))
        worst = max(worst, (errors.max(), float(x[errors.argmax()])))
    return worst


def sample64(name):
    rng = np.random.default_rng(0)
    if name in ("log", "sin", "cos"):
        parts = [
            rng.uniform(0.5, 2 if name == "log" else 20, SAMPLES),
            2.0 ** rng.uniform(-1074, 1023, SAMPLES),
        ]
    else:
        parts = [rng.uniform(-limit, limit, SAMPLES // 2) for limit in (1, 40)]
        parts += [rng.uniform(-755, 709, SAMPLES // 2), 2.0 ** rng.uniform(-1074, 0, SAMPLES // 2)]
    x = np.concatenate(parts)
    truths = [FUNCTIONS[name][2](mpmath.mpf(value)) for value in x]
    got = getattr(ik, name)(x)
    errors = [abs(y - t) / np.spacing(abs(float(t))) for y, t in zip(got, truths, strict=True)]
    return float(np.max(np.array(errors, float)))


def sample_pow(dtype):
    """Bases of every size and near 1, with exponents that spread the results over every size."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.1, 3 * SAMPLES)
    x = np.concatenate([sizes[:SAMPLES], rng.uniform(0.6, 1.5, SAMPLES)]).astype(dtype)
    y = (np.log(sizes[SAMPLES:]) / np.log(x.astype(float))).astype(dtype)
    truths = map(mpmath.power, x.tolist(), y.tolist())
    pairs = zip(ik.pow(x, y).tolist(), truths, strict=True)
    return float(max(abs(got - t) / float(np.spacing(dtype(float(t)))) for got, t in pairs))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=1, help="take one block of float32 in N")
    parser.add_argument("names", nargs="*", metavar="FUNCTION", help="by default, all")
    parser.add_argument("--operators", action="store_true", help="see engine_operator_errors.py")
    options = parser.parse_args()
    every, names = options.every, options.names or [*FUNCTIONS, "pow"]
    if unknown := set(names) - {*FUNCTIONS, "pow"}:
        parser.error(f"unknown function {min(unknown)}")
    mpmath.mp.prec = 120
    ik.set_num_threads(1)
    np.seterr(all="ignore")
    if options.operators:
        from engine_operator_errors import report

        return int(not report())
    inputs = "all 2³² inputs" if every == 1 else f"one block in {every}"
    print(f"| Function | Bound | float32, {inputs} | at | float64, {2 * SAMPLES:,} samples |")
    print("|---|---|---|---|---|")
    failed = False
    for name, (bound, _, _) in ((name, FUNCTIONS[name]) for name in names if name != "pow"):
        (single, at), double = sweep32(name, every), sample64(name)
        print(f"| {name} | {bound} | {single:.3f} | {at:.9g} | {double:.3f} |", flush=True)
        failed |= not (single <= bound and double <= bound)
    if "pow" not in names:
        return int(failed)
    single, double = sample_pow(np.float32), sample_pow(np.float64)
    print(f"| pow | 2 | {single:.3f}, sampled | | {double:.3f} |")
    return int(failed or not (single <= 2 and double <= 2))


if __name__ == "__main__":
    sys.exit(main())
