"""The table of experiments: each alters one thing that two targets may differ in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from isoarch.causes.between_targets.sides import Side
from isoarch.record.environment import LIBRARIES
from isoarch.targets.profile import load_profile
from isoarch.variation.trial import Alteration

X86 = "x86_64"
Alter = Callable[[Side, Side], Alteration | None]
"""Takes the side to alter, then the other. None where the two don't differ in that respect."""


@dataclass(frozen=True)
class Experiment:
    factor: str
    alter: Alter
    gate: Alter | None = None
    """A wider alteration. If that leaves the value as it is, so would this one."""
    costly: bool = False


def _flags(*flags: str) -> Alteration:
    return Alteration(f"built with {' '.join(flags)}", flags)


def built_apart(side: Side, other: Side) -> bool:
    builds = [(s.arch, s.profile.compiler, s.profile.cflags) for s in (side, other)]
    return builds[0] != builds[1]


def _has_fma(side: Side) -> bool:
    return side.arch != X86 or any(f.startswith(("-mfma", "-march=")) for f in side.profile.cflags)


def _with_fma(side: Side, other: Side) -> Alteration | None:
    return _flags("-mfma") if _has_fma(other) and not _has_fma(side) else None


def _without_fma(side: Side, other: Side) -> Alteration | None:
    return _flags("-ffp-contract=off") if built_apart(side, other) else None


def char_flag(side: Side) -> str:
    given = [f for f in side.profile.cflags if f in ("-fsigned-char", "-funsigned-char")]
    return given[-1] if given else "-fsigned-char" if side.arch == X86 else "-funsigned-char"


def _other_char(side: Side, other: Side) -> Alteration | None:
    return _flags(char_flag(other)) if char_flag(side) != char_flag(other) else None


def _all_flags(side: Side, other: Side) -> Alteration | None:
    found = (alter(side, other) for alter in (_other_char, _without_fma, _in_source_order))
    return _flags(*(flag for alteration in found if alteration for flag in alteration.cflags))


def other_compiler(side: Side, other: Side) -> Alteration | None:
    """gcc for x86_64 is the one that evaluates arguments from the right."""
    if side.arch != X86 or (other.arch, other.profile.compiler) == (X86, side.profile.compiler):
        return None
    compiler = "gcc" if side.profile.compiler == "clang" else "clang"
    # clang contracts as it folds constants, even for a CPU with no such instruction.
    flags = () if _has_fma(side) else ("-ffp-contract=off",)
    return Alteration(f"built with {compiler}", flags, compiler=compiler)


def _wider_long_double(side: Side, other: Side) -> Alteration | None:
    return _flags("-mlong-double-128") if side.arch == X86 != other.arch else None


def _in_source_order(side: Side, other: Side) -> Alteration | None:
    return _flags("-fno-associative-math") if built_apart(side, other) else None


def _without_dispatch(whose: str, *prefixes: str) -> Alter:
    def alter(side: Side, other: Side) -> Alteration | None:
        if side.arch != X86:
            return None
        baseline = load_profile(side.recorder.project, "x86_64-baseline").env
        env = tuple(
            (name, value)
            for name, value in baseline.items()
            if name.startswith(prefixes) and side.profile.env.get(name) != value
        )
        return Alteration(f"with {whose} CPU dispatch off", env=env) if env else None

    return alter


def skew(side: Side, other: Side) -> list[str]:
    ours, theirs = side.recording.environment.versions, other.recording.environment.versions
    return [
        f"{name} {ours[name]} against {theirs[name]}"
        for name in (*LIBRARIES, "libc", "python")
        if name in ours and name in theirs and ours[name] != theirs[name]
    ]


def _libraries(side: Side) -> tuple[tuple[str, ...], tuple[str, ...]]:
    in_sysroot = side.recording.runner in ("qemu", "docker")
    implied = ("python3-numpy",) if in_sysroot else ()
    return side.profile.packages or implied, side.profile.requirements


def _same_versions(side: Side, other: Side) -> Alteration | None:
    unknowable = other.profile.hosts or other.profile.image
    if side.recording.runner != "native" or unknowable or _libraries(side) == _libraries(other):
        return None
    if not skew(side, other) and not other.profile.requirements:
        return None
    versions = "; ".join(skew(side, other)[:3] or other.profile.requirements)
    return Alteration(f"with {other.name}'s libraries ({versions})", libraries=_libraries(other))


_NO_DISPATCH = _without_dispatch("every library's", "")

EXPERIMENTS = (
    Experiment("fma", _with_fma),
    Experiment("char-sign", _other_char, _all_flags),
    Experiment("evaluation-order", other_compiler),
    Experiment("simd", _without_dispatch("numpy's", "NPY_"), _NO_DISPATCH),
    Experiment("libm", _without_dispatch("glibc's", "GLIBC_"), _NO_DISPATCH),
    Experiment("simd", _without_dispatch("OpenBLAS's", "OPENBLAS_"), _NO_DISPATCH),
    Experiment("simd", _without_dispatch("PyTorch's", "ATEN_", "MKL_", "ONEDNN_"), _NO_DISPATCH),
    Experiment("simd", _without_dispatch("XLA's", "XLA_"), _NO_DISPATCH),
    Experiment("simd", _NO_DISPATCH),
    Experiment("long-double", _wider_long_double),
    Experiment("reduction-order", _in_source_order, _all_flags),
    Experiment("fma", _without_fma, _all_flags),
    Experiment("library-version", _same_versions, costly=True),
)
"""They are tried in this order, first on targets that need no emulator."""
