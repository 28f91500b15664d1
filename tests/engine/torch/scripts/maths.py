"""Each way to reach a maths function from Python, with no PyTorch."""

import cmath
import hashlib
import json
import math
import random
import subprocess
import sys
import warnings
from math import sinh

import numpy as np

X = np.random.default_rng(0).random(20_000) * 0.9 + 0.05
NUMBERS = X.tolist()
UFUNCS = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh"
UFUNCS += " arcsin arccos arctan arcsinh arctanh"


def hashes():
    draws = random.Random(0)
    found = {
        "**": [x**0.7 for x in NUMBERS],
        "an integer's **": [n**-0.3 for n in range(1, 20_000)],
        "math": [(math.exp(x), math.cos(x), math.log(x), math.atan2(x, 0.3)) for x in NUMBERS],
        "a name bound earlier": list(map(sinh, NUMBERS)),
        "cmath": [cmath.exp(x * 1j).real for x in NUMBERS],
        "random": [draws.gauss(0, 1) for _ in NUMBERS],
        "numpy.random": np.random.RandomState(0).lognormal(size=20_000),
        "logspace": np.logspace(0, 1, 20_000),
    }
    for kind in (np.float32, np.float64):
        x = X.astype(kind)
        found[f"{kind} functions"] = [getattr(np, name)(x) for name in UFUNCS.split()]
        found[f"{kind} **"] = [x**0.7, 10000 ** x[::-1], np.arctan2(x, x[::-1])]
        found[f"{kind} scalars"] = [item ** kind(0.7) for item in x]
    return {way: hashlib.sha256(np.array(x).tobytes()).hexdigest() for way, x in found.items()}


def outcome(code):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = repr(eval(code))
        except (ArithmeticError, ValueError) as error:
            result = repr(error)
    return [code, result, *(str(x.message) for x in caught)]


BEHAVIOUR = """
    math.log(0); math.log(-1); math.exp(1000); math.exp(-1000); math.acos(2); math.sin(math.inf)
    math.log(8, 2); math.log10(1000); math.cos(math.pi); math.exp(1) == math.e; math.gamma(5)
    pow(10.0, 400); pow(0.0, -1); pow(196, 0.5); pow(-2.0, 3); pow(10, -3); pow(27, 1 / 3)
    np.log([0.0, 1]); np.log([-1.0]); np.exp(np.float32(100)); np.exp([-1e4, 0]); np.arctanh(1.0)
    np.power([0.0], -3); np.float64(10) ** 400; np.sin(np.inf); np.exp([np.nan, np.inf]); np.exp([])
    np.hypot.reduce([3.0, 4, 12])
    np.exp2(np.arange(6.0).reshape(2, 3).T); np.exp2(y := np.arange(600.0) % 4, out=y).sum()
    np.exp2((y := np.arange(600.0) % 4)[1:], out=y[:-1]).sum(); np.log2([4, 8]); np.exp2(True)
"""

if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(hashes()))
        sys.exit()
    child = json.loads(subprocess.check_output([sys.executable, __file__, "child"]))
    codes = BEHAVIOUR.strip().replace("\n", ";").split(";")
    behaviour = [outcome(code.strip()) for code in codes]
    in_turn = [np.power.reduce([2.0, 3, 2]), *np.power.accumulate([2.0, 3, 2])]
    print(
        json.dumps({"hashes": hashes(), "child": child, "behaviour": behaviour, "in turn": in_turn})
    )
