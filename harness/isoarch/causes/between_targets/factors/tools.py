"""The factors that lie in a target's compiler, its libraries or its emulator."""

from __future__ import annotations

from isoarch.causes.between_targets.factors.base import Experiment, Factor, Signs, Weight
from isoarch.causes.between_targets.look import Look, Setup
from isoarch.provision.languages.base import Build, Language
from isoarch.record.environment import LIBRARIES
from isoarch.variation.trial import Alteration


def _other_compiler(side: Setup, other: Setup, language: Language) -> Alteration | None:
    ours, rival = side.built(language), language.rival.get(side.profile.compiler)
    differs = ours.right_to_left != other.built(language).right_to_left
    if not (rival and differs and side.arch.right_to_left):
        return None
    # clang contracts as it folds constants, even for a CPU with no such instruction.
    flags = () if ours.fma else language.flags.get(Build.UNFUSED, ())
    return Alteration(f"built with {rival}", flags, compiler=rival)


EVALUATION_ORDER = Factor(
    "evaluation-order",
    "C and C++ evaluate operands in an unspecified order",
    "Operands are evaluated in an unspecified order, so name the temporaries, one statement "
    "each. That keeps the arithmetic; reordering the expression would not.",
    "the same, when a compiler's macros could account for it",
    confirmed_by="clang in place of gcc on x86, if the two values hold the same things in another "
    "order, or if neither moves at `-O0` and the sanitizer is silent",
    experiments=(Experiment(2, _other_compiler, broad=True),),
)

UNDEFINED_BEHAVIOUR = Factor(
    "undefined-behaviour",
    "the program does what C and C++ leave undefined",
    Build.SANITIZED,
    "a sanitizer's report alone",
    confirmed_by="a sanitizer's report, if the difference goes away under `-O0 -fwrapv`; or one at "
    "the line that is proved, unless it is of a signed overflow",
    reported=lambda report: not report.is_cast,
    is_a_bug=True,
)


def _skew(side: Setup, other: Setup) -> list[str]:
    ours, theirs = side.versions, other.versions
    return [
        f"{name} {ours[name]} against {theirs[name]}"
        for name in (*LIBRARIES, "libc", "python")
        if name in ours and name in theirs and ours[name] != theirs[name]
    ]


def _libraries(side: Setup) -> tuple[tuple[str, ...], ...]:
    implied = ("python3-numpy",) if side.runner in ("qemu", "docker") else ()
    return side.profile.packages or implied, side.profile.requirements, side.profile.pins


def _same_versions(side: Setup, other: Setup, language: Language) -> Alteration | None:
    unknowable = other.profile.is_the_users
    versions = "; ".join(_skew(side, other)[:3] or other.profile.requirements)
    if (
        side.runner != "native"
        or unknowable
        or not versions
        or _libraries(side) == _libraries(other)
    ):
        return None
    return Alteration(f"with {other.name}'s libraries ({versions})", libraries=_libraries(other))


def _library_version(look: Look) -> Signs:
    if versions := _skew(look.home, look.away):
        yield Weight.OTHERWISE, f"Versions differ, and can't be made alike: {'; '.join(versions)}."


LIBRARY_VERSION = Factor(
    "library-version",
    "the targets have other versions of a library",
    "Pin the same versions everywhere, or make x86_64-debian the reference.",
    "versions that differ, where that can't be done",
    _library_version,
    "running natively with the other target's packages",
    (Experiment(10, _same_versions, costly=True),),
)


def _emulator(look: Look) -> Signs:
    if look.home.arch == look.away.arch and look.home.emulated != look.away.emulated:
        yield Weight.ALWAYS, f"Both are {look.home.arch.machine}, and only one is emulated."


EMULATOR = Factor(
    "emulator",
    "the emulator computes otherwise than the hardware",
    "Try another cpu in the profile, and check on real hardware with the ssh runner.",
    "the same architecture, emulated and not",
    _emulator,
    is_a_bug=True,
)
