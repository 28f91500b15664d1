"""The line in Rust and Go, by probes that are put into copies of their sources."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from isoarch.causes.locate.case import Case, Disturbed, Effect, End, Found
from isoarch.causes.locate.listed import Listed, SourceSite, What, sites_in
from isoarch.causes.locate.search import needed
from isoarch.causes.locate.sites import Line, Probed, Site, proved
from isoarch.causes.locate.values import by_values
from isoarch.provision.languages import go, rust
from isoarch.provision.languages.base import Language
from isoarch.record.recording import Location
from isoarch.session.command.probed_rustc import PLAN, PROBES
from isoarch.targets.arches import arch_of
from isoarch.targets.files import walked
from isoarch.variation.trial import Alteration, Runs
from isoarch.wording import listed

_VALUES = set(What) - {What.ORDER, What.ARRIVAL, What.SEED}
_LAID_OUT = {What.MEMORY, What.HASHED}
_BETWEEN_RUNS = {
    # The line that iterates a table is a better answer than the one that seeds it.
    "hash-seed": ({What.ORDER}, {What.SEED}),
    "directory-order": ({What.ORDER},),
    "race": ({What.ARRIVAL},),
    "address-order": ({What.ARITHMETIC, What.CALL, What.ADDRESS}, {What.ORDER}),
    **dict.fromkeys(("alignment", "clock", "random", "threads"), (_VALUES - _LAID_OUT,)),
}
"""By factor, the sites of each attempt. Any others could only name a line that lies downstream."""
_NOT_OWN = {"target", "vendor", ".cargo"}
Probing = Callable[[Case, End, set[What]], tuple[Alteration, Callable[[], Mapping[int, Listed]]]]
"""Gives an end's probed build, and a function that lists its sites once it is built."""


def in_rust(case: Case) -> Found | None:
    return _by_values(case, rust.RUST, _rust_probes)


def in_go(case: Case) -> Found | None:
    found = _by_values(case, go.GO, _go_probes)
    # A probe can keep a function from being inlined, and so its product from being fused.
    if found and not found.locations and case.factor == "fma":
        return _by_rounding(case) or found
    return found


def _by_values(case: Case, language: Language, probing: Probing) -> Found | None:
    recorder = case.ends[0].recorder
    if not recorder.request.mode.command or language not in recorder.sources.languages:
        return None
    if too_far := case.out_of_reach():
        return too_far

    def probed(end: End, wanted: set[What]) -> Probed:
        build, sites = probing(case, end, wanted)
        bits = arch_of(end.recorder.profile.arch).bits
        return Probed(build, lambda listing: sites_in(listing, sites(), wanted, bits))

    first = None
    for wanted in _attempts(case):
        if wanted <= {What.SEED, What.ARRIVAL} and language is go.GO:
            continue
        try:
            ends = {end: probed(end, wanted) for end in case.ends}
            found = by_values(case, ends, functools.partial(_change, language))
        except Disturbed as error:
            return first or Found(str(error))
        if found.locations:
            return found
        first = first or found
    return first


def _attempts(case: Case) -> Sequence[set[What]]:
    if case.between_runs:
        return _BETWEEN_RUNS.get(case.factor, ())
    arches = (arch_of(end.recorder.profile.arch) for end in case.ends)
    # Where memory is laid out alike, its bytes differ only if what was put there did.
    is_alike = len({(arch.bits, arch.byte_order) for arch in arches}) == 1
    return (_VALUES - _LAID_OUT,) if is_alike else (_VALUES, {What.ORDER})


def _change(language: Language, factor: str, site: Site) -> str:
    """Advice for the kind of site comes first, since the factor may be only suspected."""
    assert isinstance(site, SourceSite)
    if site.what is What.ORDER and factor != "directory-order":
        factor = "hash-seed"
    return language.changes.get(site.what) or language.changes.get(factor, "")


def _rust_probes(
    case: Case, end: End, wanted: set[What]
) -> tuple[Alteration, Callable[[], Mapping[int, Listed]]]:
    plan, sites = _rust_plan(case.folder, end.recorder.project.root, frozenset(wanted))
    folder = case.folder_for("rust", end.recorder.profile, sorted(wanted))
    # Keep an earlier case's plan, from which the probes that rustc rejects are already removed.
    if not (folder / PLAN).exists():
        (folder / PLAN).write_text(plan)
    return Alteration(build_env=((PROBES, str(folder)),)), lambda: sites


@functools.lru_cache(maxsize=2)
def _rust_plan(report: Path, root: Path, wanted: frozenset[What]) -> tuple[str, dict[int, Listed]]:
    """`report` is only a key, so that one report's plan is not reused by the next."""
    # Few reports need the parser, so the others don't wait for it to load.
    from isoarch.causes.locate.rust_sites import probes

    named = (path.relative_to(root) for path in walked(root) if path.suffix == ".rs")
    own = sorted(n for n in named if n.parts[0] not in _NOT_OWN and (root / n).is_file())
    texts = {name.as_posix(): (root / name).read_bytes() for name in own}
    found, sites = probes(texts, set(wanted))
    return json.dumps({n: {"size": len(texts[n]), "probes": found[n]} for n in found}), sites


def _go_probes(
    case: Case, end: End, wanted: set[What]
) -> tuple[Alteration, Callable[[], Mapping[int, Listed]]]:
    folder = case.folder_for("go", end.recorder.profile)
    return Alteration(build_env=((go.PROBES, str(folder)),)), lambda: _go_sites(folder)


def _go_sites(folder: Path) -> dict[int, Listed]:
    lines = (line for path in folder.glob("*.sites") for line in path.read_bytes().splitlines())
    return {
        row["id"]: Listed(
            row["file"], row["line"], row["function"], What(row["kind"]), row["callee"]
        )
        for row in map(json.loads, lines)
    }


def _by_rounding(case: Case) -> Found | None:
    """Convert the products of chosen lines explicitly, which Go then does not fuse."""
    fusing = [end for end in case.ends if not end.trial.alteration.switches]
    fusing = [end for end in fusing if arch_of(end.recorder.profile.arch).fma]
    if not fusing or case.out_of_reach():
        return None
    end = fusing[0]
    folder, known = (
        case.folder_for("go-rounded", end.recorder.profile),
        dict[frozenset[Line], Runs](),
    )

    def attempt(lines: Sequence[Line]) -> Effect:
        names = list(map(str, lines))
        (chosen := case.folder_for("go-lines", names) / "lines").write_text("\n".join(names))
        build = Alteration(build_env=((go.PROBES, str(folder)), (go.ROUNDED, str(chosen))))
        doing = f"rounding the products at {listed(names, 1)}" if names else "listing the products"
        known[frozenset(lines)] = case.run(end, doing, build)
        return case.effect(end, known[frozenset(lines)])

    if attempt([]) is not Effect.NONE:
        return None
    functions = {Line(s.file, s.line): s.function for s in sorted(_go_sites(folder).values())}
    if not functions or not (found := needed(list(functions), attempt)):
        return None
    change = go.GO.changes["fma"]
    places = tuple(Location(*line, functions[line], change=change) for line in found.shown)
    why = proved(case, end, found, "each product rounded")
    return Found(why, places, (end, known[frozenset(found.enough)]), "fma")
