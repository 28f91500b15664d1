"""The factors that move the last bits of a result."""

from __future__ import annotations

import re
from collections.abc import Callable

from isoarch.causes.between_targets.factors.base import (
    Alter,
    Experiment,
    Factor,
    Signs,
    Weight,
    all_flags,
    among,
    built,
    when_built_apart,
)
from isoarch.causes.between_targets.look import Look, Setup
from isoarch.provision.languages.base import Build, Language
from isoarch.variation.trial import Alteration

_REDUCTION = re.compile(r"mm|matmul|dot|linear|conv(?!ert)|sum|mean|norm|einsum|softmax|lstm|gru")
_MATHS = (
    r"c?((a|arc)?(sin|cos|tan)(h|2|cos)?|exp(2|10|m1|it)?|log(2|10|1p|addexp|istic)?|pow(er)?"
    r"|erf(c|_?inv)?|[lt]?gamma|cbrt|hypot|sigmoid|silu|gelu)[fl_]?"
)
_STABLE_SORT = 'Ties come out in another order, so use a stable sort, such as kind="stable".'
_SAME_BITS = "Inside isoarch_kernels.torch.same_bits(), PyTorch gives the same bits everywhere."


def _fitted(tolerance: str, ties: str = "") -> Callable[[str, Look], str]:
    def fitted(remedy: str, look: Look) -> str:
        if look.takes_tolerance and look.is_rounding:
            remedy = f"{remedy} {tolerance}"
        elif look.rearranged or among(look.usage.own, r"\w*(sort|partition)|topk"):
            remedy = f"{ties} {remedy}".strip()
        return f"{remedy} {_SAME_BITS}" if "torch" in look.usage.packages else remedy

    return fitted


def _size(look: Look) -> str:
    return f"The error is that of rounding, {look.epsilons:.2g} epsilon of the largest number"


def _without_dispatch(whose: str, *prefixes: str) -> Alter:
    def alter(side: Setup, other: Setup, language: Language) -> Alteration | None:
        env = tuple(
            (name, value)
            for name, value in side.baseline.items()
            if name.startswith(prefixes) and side.profile.env.get(name) != value
        )
        return Alteration(f"with {whose} CPU dispatch off", env=env) if env else None

    return alter


_NO_DISPATCH = _without_dispatch("every library's", "")


def _on_a_plain_cpu(side: Setup, other: Setup, language: Language) -> Alteration | None:
    cpu = side.baseline_cpu
    if not cpu or side.runner != "native" or side.profile.command_cpu:
        return None
    return Alteration("with AVX and FMA hidden from the program's own check", command_cpu=cpu)


SIMD = Factor(
    "simd",
    "a library or a program chooses its kernel by the CPU's vector instructions",
    "Fix the dispatch in the profile's [env], or use an algorithm whose result is specified. "
    "Build kernels of your own with -ffp-contract=off, and have them all add in one order.",
    "a value that moves when it is off",
    confirmed_by="switching off the dispatch of numpy, OpenBLAS, PyTorch, XLA or glibc; running "
    "a command's programs as `x86_64-baseline` does",
    experiments=(
        Experiment(3, _without_dispatch("numpy's", "NPY_"), _NO_DISPATCH),
        Experiment(5, _without_dispatch("OpenBLAS's", "OPENBLAS_"), _NO_DISPATCH),
        Experiment(5, _without_dispatch("PyTorch's", "ATEN_", "MKL_", "ONEDNN_"), _NO_DISPATCH),
        Experiment(5, _without_dispatch("XLA's", "XLA_"), _NO_DISPATCH),
        Experiment(6, _NO_DISPATCH),
        Experiment(6, _on_a_plain_cpu, costly=True),
    ),
    fitted=_fitted("Or allow a few ULP with ulp= or atol=.", _STABLE_SORT),
)


def _libm(look: Look) -> Signs:
    operation = look.operation.lower()
    if among(re.split(r"[\W_]", operation), _MATHS) and not _REDUCTION.search(operation):
        yield Weight.ROUNDING, f"The first operation to diverge is {look.operation}."
    elif look.is_rounding and look.in_last_bits and (name := among(look.usage.functions, _MATHS)):
        yield Weight.ROUNDING, f"{_size(look)}, and is in the last bit or two. It uses {name}."


LIBM = Factor(
    "libm",
    "the C library's mathematical functions round differently",
    "Ship your own exp, log and sin.",
    "an error of 1 or 2 ULP where `exp` or its like is used; a trace that starts at one",
    _libm,
    "switching off glibc's dispatch",
    (Experiment(4, _without_dispatch("glibc's", "GLIBC_"), _NO_DISPATCH),),
    fitted=_fitted("Or allow a few ULP with ulp=."),
    implies=(SIMD,),
)


def _reduction_order(look: Look) -> Signs:
    if _REDUCTION.search(look.operation.lower()):
        yield Weight.ROUNDING, f"The first operation to diverge is {look.operation}."
    elif look.is_rounding:
        yield Weight.ROUNDING, f"{_size(look)}."


REDUCTION_ORDER = Factor(
    "reduction-order",
    "a sum is added up in another order",
    "Add in a fixed order that doesn't follow the vector width.",
    "an error of rounding size; a trace that starts at a sum or a matmul",
    _reduction_order,
    "`-fno-associative-math`",
    (Experiment(8, when_built_apart(Build.SUMS_IN_ORDER), all_flags),),
    fitted=_fitted("Or allow for it with atol=."),
)


def _fma(look: Look) -> Signs:
    if look.is_rounding and len({(s.arch, s.profile.device) for s in (look.home, look.away)}) > 1:
        why = "A library that comes compiled can't be rebuilt to test this."
        yield Weight.ROUNDING, f"{_size(look)}. {why}"


def _fused(side: Setup, other: Setup, language: Language) -> Alteration | None:
    if side.arch.bits == 32:
        return None
    lacks_it = other.built(language).fma and not side.built(language).fma
    return built(language, Build.FUSED) if lacks_it else None


FMA = Factor(
    "fma",
    "the compiler contracts a multiply and an add into one rounding",
    Build.UNFUSED,
    "an error of rounding size",
    _fma,
    "`-mfma` on x86, or `-ffp-contract=off`",
    (
        Experiment(0, _fused, spreads=True),
        Experiment(9, when_built_apart(Build.UNFUSED), all_flags),
    ),
)
