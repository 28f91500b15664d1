"""The line in C, C++ and Fortran, by the probes of shims/probe/plugin.cc."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from isoarch.causes.locate.case import Case, Disturbed, End, Found
from isoarch.causes.locate.cures import Treatment, as_it_builds, as_it_runs
from isoarch.causes.locate.objects import by_objects
from isoarch.causes.locate.sites import Kind, Line, Probed, Site, project_file
from isoarch.causes.locate.stacks import short_name
from isoarch.causes.locate.table import Seen
from isoarch.causes.locate.values import by_values
from isoarch.provision import probes
from isoarch.provision.languages.base import Build, Language
from isoarch.provision.languages.c import C
from isoarch.provision.languages.fortran import FORTRAN
from isoarch.record.variation import STALE_FILES
from isoarch.targets.arches import Arch, arch_of
from isoarch.targets.target import Unavailable
from isoarch.variation.trial import Alteration

CURE = "ISOARCH_CURE"
_ALWAYS = ("-w", "-fno-lto")
_QUICK = ("-O0",)
# A copy that gcc has folded into loads and stores no longer shows what it reinterprets.
_CALLS_KEPT = ("-fno-builtin-memcpy", "-fno-builtin-memmove")
_ROUNDING = ("fma", "simd", "reduction-order")


def in_gcc(case: Case) -> Found | None:
    """Only between targets. Between runs, `uses.py` asks the preloaded libraries first."""
    return None if case.between_runs else _first(case, _ways(case))


def locate_by_values(case: Case, narrowed: Callable[[Probed], Probed]) -> Found | None:
    return _first(case, _with_values(case, narrowed))


def locate_by_objects(case: Case) -> Found | None:
    def ways() -> Iterator[Found | None]:
        with contextlib.suppress(Disturbed):
            yield by_objects(case, _probed(case.ends[0], "objects", *_QUICK))

    return _first(case, ways())


def uses_gcc(case: Case) -> bool:
    recorder = case.ends[0].recorder
    return recorder.compiles and not {C, FORTRAN}.isdisjoint(recorder.sources.languages)


def curing(end: End, names: Iterable[str], units: Iterable[str] = ()) -> Alteration:
    """Tell the compiler what to cure. A command's build then compiles only `units` again."""
    chosen, stale = " ".join(sorted(set(names))), "\n".join(sorted(set(units)))
    command = end.recorder.request.mode.command
    if stale and command and command.builds:
        return Alteration(env=((CURE, chosen), (STALE_FILES, stale)))
    return Alteration(build_env=((CURE, chosen),) if chosen else ())


def _first(case: Case, ways: Iterator[Found | None]) -> Found | None:
    if not uses_gcc(case):
        return None
    if too_far := case.out_of_reach():
        return too_far
    last = None
    try:
        for found in filter(None, ways):
            if (last := found).locations:
                break
    except Unavailable as error:
        return Found(f"No line is named: {error}")
    return last


def _ways(case: Case) -> Iterator[Found | None]:
    for end in sorted(case.ends, key=lambda end: end.is_emulated):
        ours, theirs = _as_built(end), _as_built(case.other(end))
        flags = (*end.recorder.profile.cflags, *end.trial.alteration.cflags)
        # A program may choose a kernel that was built for more than its target.
        may_fuse = ours.fma or (case.factor == "simd" and not _hides_the_cpu(end))
        try:
            if case.factor in _ROUNDING and may_fuse and C.flags[Build.UNFUSED][0] not in flags:
                yield as_it_runs(case, end, _probed(end, "fused"), _UNFUSED)
            if case.factor == _ROUNDED.factor and ours.excess_precision > theirs.excess_precision:
                yield _rebuilding(case, end, "rounded", _ROUNDED)
            if case.factor == "reduction-order" and C.flags[Build.SUMS_IN_ORDER][0] not in flags:
                yield _rebuilding(case, end, "rounded", _IN_ORDER, any_line=True)
            if case.factor == _FROM_THE_LEFT.factor and ours.right_to_left > theirs.right_to_left:
                yield _rebuilding(case, end, "ordered", _FROM_THE_LEFT)
        except Disturbed as error:
            yield Found(str(error))
    # With another order of evaluation, the values would part inside the functions that are called.
    if case.factor != "evaluation-order":
        yield from _with_values(case)


def _with_values(
    case: Case, narrowed: Callable[[Probed], Probed] = lambda each: each
) -> Iterator[Found]:
    """Try -O0 first, which builds several times faster and usually keeps the difference."""
    for flags in (_QUICK, ()):
        probed = {end: narrowed(_probed(end, "values", *flags, *_CALLS_KEPT)) for end in case.ends}
        try:
            yield by_values(case, probed, _advice)
            return
        except Disturbed as error:
            yield Found(str(error))


def _hides_the_cpu(end: End) -> bool:
    return bool(end.trial.alteration.command_cpu or end.recorder.profile.command_cpu)


def _as_built(end: End) -> Arch:
    profile = end.trial.alteration.applied_to(end.recorder.profile)
    return C.as_built(arch_of(profile.arch), profile.compiler, profile.cflags)


def _probed(end: End, which: str, *flags: str) -> Probed:
    recorder = end.recorder
    arch, sysroot = arch_of(recorder.profile.arch), recorder.target().facts.sysroot
    made = probes.provide(arch, sysroot, recorder.progress)
    flags = (*made.flags, f"-fplugin-arg-isoarch-probes={which}", *_ALWAYS, *flags)
    variables = (*made.variables, ("CCACHE_DISABLE", "1"))
    build = Alteration(cflags=flags, compiler="gcc", build_env=variables)
    return Probed(build, functools.partial(read_listing, root=recorder.project.root))


def read_listing(lines: Sequence[str], root: Path) -> dict[int, Site]:
    """Each line has a site's fields, and then its frames from the innermost."""
    own = functools.cache(lambda path: project_file(path, root, [Path.cwd()]))
    found = {}
    for line in lines:
        number, kind, type, callee, constants, unit, tests, *rest = line.split("\t")
        callee = short_name(callee)
        for path, row, function in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            function = short_name(function)
            if file := own(path):
                place = Line(file, int(row))
                found[int(number)] = Site(
                    place, function, Kind(kind), type, callee, constants, unit, int(tests)
                )
                break
            callee = function
    return found


def _rebuilding(
    case: Case, end: End, which: str, treatment: Treatment, any_line: bool = False
) -> Found | None:
    def rebuild(sites: Mapping[int, Site] | None) -> Alteration:
        if sites is None:
            return curing(end, ["*"])
        return curing(end, map(str, sites), (site.unit for site in sites.values()))

    return as_it_builds(case, end, _probed(end, which), rebuild, treatment, any_line=any_line)


def _language(site: Site) -> Language:
    return FORTRAN if FORTRAN.sources.search(site.line.file) else C


def _advice(factor: str, site: Site) -> str:
    return _language(site).changes.get(factor, "")


def _with_excess(site: Site, seen: Seen) -> tuple[str, str]:
    rounded, excess = (Decimal(site.number(bits)) for bits in (seen.other, seen.own))
    return f"{rounded + excess:.21g}", f"{rounded:.21g}"


_UNFUSED = Treatment("contraction off", "fma", _advice)
_ROUNDED = Treatment("each float rounded to its type", "excess-precision", _advice, _with_excess)
_IN_ORDER = Treatment("the sum kept in order", "reduction-order", _advice, lambda *_: ())
_FROM_THE_LEFT = Treatment(
    "arguments evaluated from the left",
    "evaluation-order",
    _advice,
    lambda *_: ("the last argument first", "the first argument first"),
)
