"""Causes from evidence that is written out here. Nothing is built or run."""

import dataclasses

import pytest

from isoarch.causes.between_targets.decide import (
    Effect,
    Evidence,
    Finding,
    Reported,
    Tried,
    decide,
    reason_for,
    revised,
)
from isoarch.causes.between_targets.factors import FACTORS
from isoarch.causes.between_targets.look import Look, Setup
from isoarch.causes.between_targets.numbers import Pair
from isoarch.provision import toolchain
from isoarch.provision.languages.base import Undefined
from isoarch.provision.languages.c import C
from isoarch.record.recording import Location
from isoarch.record.usage import Held, Usage
from isoarch.targets.arches import ARCHES, Arch, arch_of
from isoarch.targets.profile import Profile

NAMED = {factor.name: factor for factor in FACTORS}
I686 = ARCHES["i686"]


def setup(arch, **profile):
    arch = arch if isinstance(arch, Arch) else arch_of(arch)
    return Setup(arch.machine, arch, Profile(arch.machine, **profile))


def look(away="ppc64le", **seen):
    return Look(setup("x86_64"), setup(away), **seen)


def tried(name, effect, **more):
    return Tried(Finding(NAMED[name], "so it went"), effect, **more)


def causes(evidence):
    """A suspected one has a question mark."""
    evidence = Evidence(evidence) if isinstance(evidence, Look) else evidence
    return [c.factor + "?" * (c.confidence == "suspected") for c in decide(evidence)]


@pytest.mark.parametrize(
    ("a", "b", "away", "expected"),
    [
        (-1, 255, "ppc64le", "char-sign?"),
        (-1, 255, I686, "word-size?"),
        (-(2**31), 2**31 - 1, "ppc64le", "float-to-int?"),
        (166, 0, "aarch64", "float-to-int?"),
        (166, 0, I686, "word-size?"),
        (2**40 + 7, 7, "armhf", "word-size?"),
        (16, 8, "armhf", "word-size?"),
        (2**40 + 7, 7, "aarch64", "unknown?"),
        (0.0, -0.0, "ppc64le", "signed-zero?"),
        (float("inf"), float("-inf"), "ppc64le", "signed-zero?"),
        (1e-40, 0.0, "ppc64le", "subnormals?"),
        (0xFFC00000, 0x7FC00000, "ppc64le", "nan-bits?"),
        (0x01020304, 0x04030201, "s390x", "byte-order?"),
        (0x01020304, 0x04030201, "ppc64", "byte-order?"),
        (0x01020304, 0x04030201, "ppc64le", "unknown?"),
    ],
)
def test_a_signature_counts_only_between_targets_that_differ_in_that_way(a, b, away, expected):
    assert causes(look(away, pairs=[Pair(a, b)])) == [expected]


@pytest.mark.parametrize(
    ("functions", "first"),
    [
        ((), []),
        (("sqrt", "fmax", "logging"), []),
        (("expf",), ["libm?"]),
        (("arctan2",), ["libm?"]),
    ],
)
def test_libm_is_suspected_only_where_a_maths_function_was_used(functions, first):
    seen = look(epsilons=1, in_last_bits=True, usage=Usage({*functions}))
    assert causes(seen) == [*first, "reduction-order?", "fma?"]


@pytest.mark.parametrize(
    ("operation", "expected"),
    [("aten.exp", "libm?"), ("aten._log_softmax", "reduction-order?"), ("aten.expand", "unknown?")],
)
def test_a_trace_is_blamed_on_the_operation_that_it_starts_at(operation, expected):
    assert causes(look(operation=operation)) == [expected]


@pytest.mark.parametrize(
    ("own", "held", "expected"),
    [
        ("longdouble", (), "long-double?"),
        ("sum", [Held.LONG_DOUBLE], "long-double?"),
        ("ndarray.tobytes", [Held.NAN], "nan-bits?"),
        ("ndarray.tobytes", (), "unknown?"),
        ("TensorBase.view", [Held.NAN], "unknown?"),
        ("ndarray.astype", [Held.NAN], "float-to-int?"),
        ("ndarray.astype", [Held.NEGATIVE], "unknown?"),
    ],
)
def test_what_a_test_used_and_held_makes_a_suspect(own, held, expected):
    assert causes(look(usage=Usage(own={own}, held={*held}))) == [expected]


@pytest.mark.parametrize("effect", [Effect.MATCHED, Effect.MET, Effect.MENDED])
def test_an_experiment_that_closes_the_gap_outweighs_a_signature(effect):
    evidence = Evidence(look(pairs=[Pair(0.0, -0.0)]), [tried("fma", effect)])
    assert causes(evidence) == ["fma"]
    assert "-ffp-contract=off" in decide(evidence)[0].remedy


def test_an_experiment_that_only_moves_the_value_leaves_a_suspect():
    assert causes(Evidence(look(), [tried("simd", Effect.MOVED)])) == ["simd?"]
    assert causes(Evidence(look(), [tried("simd", Effect.NONE)])) == ["unknown?"]


def test_another_compiler_confirms_the_order_only_once_all_else_is_ruled_out():
    closed = tried("evaluation-order", Effect.MATCHED, broad=True)
    assert causes(Evidence(look(rearranged=True), [closed])) == ["evaluation-order"]
    assert causes(Evidence(look(), [closed], sanitized=True)) == ["unknown?"]
    steady = [closed._replace(unoptimised_too=True)]
    assert causes(Evidence(look(), steady)) == ["evaluation-order?"]
    assert causes(Evidence(look(), steady, sanitized=True)) == ["evaluation-order"]
    overflow = Reported(Undefined("a.c:1", "an overflow", follows_the_cpu=False), C)
    both = ["evaluation-order?", "undefined-behaviour?"]
    assert causes(Evidence(look(), steady, True, overflow)) == both


@pytest.mark.parametrize(
    ("what", "factor"),
    [
        ("shift exponent 40 is too large", "undefined-behaviour"),
        ("1e+20 is outside the range of representable values of 'int'", "float-to-int"),
        ("signed integer overflow: 2147483647 + 1", "undefined-behaviour"),
    ],
)
@pytest.mark.parametrize("confirmation", ["", "It was tried."])
def test_a_sanitizers_report_is_only_suspected_without_an_experiment(what, factor, confirmation):
    (report,) = C.sanitizer.read(f"a.c:7:3: runtime error: {what}\n")
    evidence = Evidence(look(), [], True, Reported(report, C, confirmation))
    assert causes(evidence) == [factor if confirmation else f"{factor}?"]
    assert "a.c:7" in decide(evidence)[0].evidence
    assert bool(reason_for(decide(evidence))) == (factor == "float-to-int")


@pytest.mark.parametrize(("agrees", "expected"), [(True, "byte-order?"), (False, "unknown?")])
def test_a_third_target_tells_whether_byte_order_is_to_blame(agrees, expected):
    assert causes(look("s390x", bystanders={"power": (ARCHES["ppc64le"], agrees)})) == [expected]


def test_other_versions_are_no_suspect_once_they_were_tried():
    sides = (dataclasses.replace(setup("x86_64"), versions={"numpy": v}) for v in "12")
    seen = Look(*sides)
    assert causes(seen) == ["library-version?"]
    assert causes(Evidence(seen, [tried("library-version", Effect.NONE)])) == ["unknown?"]


def alterations(side, other):
    found = (each.alter(side, other, C) for factor in FACTORS for each in factor.experiments)
    return {word for each in found if each for word in (*each.cflags, each.compiler)}


def test_experiments_follow_the_facts_of_an_architectures_row():
    foreign = {"-mfma", "-funsigned-char", "-mlong-double-128", "clang"}
    assert foreign <= alterations(setup("x86_64"), setup("ppc64le"))
    assert not foreign & alterations(setup("x86_64"), setup(I686))
    assert foreign - alterations(setup(I686), setup("ppc64le")) == {"-mfma"}
    assert "-mlong-double-64" in alterations(setup("x86_64"), setup("armhf"))
    assert "-mfpmath=387" in alterations(setup("x86_64"), setup(I686))
    assert "-mfpmath=387" not in alterations(setup("aarch64"), setup(I686))
    assert "-mfpmath=387" not in alterations(setup("x86_64"), setup(I686, cflags=("-mfpmath=sse",)))


def test_word_size_is_not_blamed_for_rounding_or_where_another_32_bit_target_agrees():
    assert causes(look(I686, epsilons=1))[0] == "excess-precision?"
    assert causes(look(I686, bystanders={"armhf": (arch_of("armhf"), True)})) == ["unknown?"]


def test_a_profiles_flags_outweigh_the_row():
    alike = setup("x86_64", cflags=("-fsigned-char", "-funsigned-char", "-mfma"))
    assert not {"-mfma", "-funsigned-char"} & alterations(alike, setup("ppc64le"))


def test_a_new_architecture_gets_a_new_copy_of_the_emulators(monkeypatch):
    before = toolchain.emulators_location()
    monkeypatch.setitem(ARCHES, "mips", dataclasses.replace(I686, emulator="qemu-mips"))
    assert toolchain.emulators_location() != before


def test_every_row_has_what_the_manual_prints():
    assert len(NAMED) == len(FACTORS)
    for factor in FACTORS:
        assert factor.remedy and factor.suspected_from
        assert bool(factor.confirmed_by) == bool(factor.experiments or factor.reported)


@pytest.mark.parametrize(
    ("line", "expected"), [(3, "undefined-behaviour"), (5, "float-to-int"), (7, "word-size?")]
)
def test_a_sanitizers_report_is_not_the_cause_if_another_line_is_proved(line, expected):
    shift, cast = Undefined("src/a.c:3", "shift"), Undefined("src/a.c:5", "cast", is_cast=True)
    evidence = Evidence(look(I686), [], True, Reported(shift, C, others=(shift, cast)))
    assert causes(revised(evidence, [Location("src/a.c", line, "main")]) or evidence) == [expected]
