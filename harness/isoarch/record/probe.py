"""Known answers that an emulator must get right before any test is judged on it."""

from __future__ import annotations

import importlib
import importlib.util
import math
import operator
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from isoarch.record import wire

# IEEE 754 fixes these to the bit. The operands are text so that nothing is folded beforehand.
EXACT: tuple[tuple[str, Callable[..., float], tuple[str, ...], str], ...] = (
    ("add", operator.add, ("0.1", "0.2"), "0x1.3333333333334p-2"),
    ("multiply", operator.mul, ("0.1", "0.1"), "0x1.47ae147ae147cp-7"),
    ("divide", operator.truediv, ("1", "3"), "0x1.5555555555555p-2"),
    (
        "subnormal",
        operator.mul,
        ("2.2250738585072014e-308", "0.5"),
        "0x0.8000000000000p-1022",
    ),
    ("tie to even", operator.add, ("9007199254740992", "1"), "0x1.0000000000000p+53"),
    ("sqrt", math.sqrt, ("2",), "0x1.6a09e667f3bcdp+0"),
)
# Libraries may round these otherwise, so they are held only to a few digits.
AT_TWO = {
    "exp": 7.38905609893065,
    "log": 0.6931471805599453,
    "tanh": 0.9640275800758169,
    "sin": 0.9092974268256817,
    "cos": -0.4161468365471424,
    "sqrt": 1.4142135623730951,
}


def _in_python(function: Callable[..., float], *operands: str) -> float:
    return function(*map(float, operands))


def _wrong_scalars(compute: Callable[..., float]) -> Iterator[str]:
    for name, function, operands, expected in EXACT:
        if (found := compute(function, *operands).hex()) != expected:
            yield f"{name}({', '.join(operands)}) gave {found}, not {expected}"
    for name, answer in AT_TWO.items():
        if not math.isclose(result := compute(getattr(math, name), "2"), answer, rel_tol=1e-14):
            yield f"math.{name}(2.0) gave {result}, not {answer}"


def wrong_answers() -> Iterator[str]:
    yield from _wrong_scalars(_in_python)
    if importlib.util.find_spec("numpy"):
        yield from _numpy_answers(importlib.import_module("numpy"))


def _numpy_answers(numpy: Any) -> Iterator[str]:
    for dtype, tolerance in (("float32", 1e-5), ("float64", 1e-13)):
        # Long enough to reach the vector loops, and odd to reach their tails.
        twos = numpy.full(67, 2.0, dtype)
        square = numpy.full((19, 19), 2.0, dtype)
        cases = {name: (getattr(numpy, name)(twos), answer) for name, answer in AT_TWO.items()}
        cases["sum"] = (twos.sum(keepdims=True), 134.0)
        cases["matmul"] = (square @ square, 76.0)
        for name, (results, answer) in cases.items():
            for result in results.ravel().tolist():
                if not math.isclose(result, answer, rel_tol=tolerance):
                    yield f"numpy.{name} of 2.0 in {dtype} gave {result}, not {answer}"
                    break


def wrong_compiled_answers(program: Sequence[str], machine: str) -> Iterator[str]:
    """`program` starts `probe.c`."""

    def ask(*words: str) -> str:
        return subprocess.check_output([*program, *words], text=True).strip()

    if (found := ask()) != machine:
        yield f"uname gave {found}, not {machine}"
    yield from _wrong_scalars(lambda f, *operands: float.fromhex(ask(f.__name__, *operands)))


def session(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    facts = spec.target
    program = [*(facts.loader or facts.plain_cpu), facts.probe]
    answers = wrong_compiled_answers(program, facts.machine) if facts.probe else wrong_answers()
    for answer in answers:
        wire.send(stream, "wrong", answer=answer)
    return 0
