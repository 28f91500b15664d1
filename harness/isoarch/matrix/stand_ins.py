"""The reference again, with the versions of a target that can't have its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from isoarch.judge.peers import compare_targets, reference_among
from isoarch.judge.values import Judge
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.workflow import Matrix
from isoarch.provision import dependencies
from isoarch.record.environment import LIBRARIES, system_versions
from isoarch.record.recording import Outcome, Recording, Status
from isoarch.targets.profile import Profile, load_profile
from isoarch.wording import listed

_SYSTEM = ("python", "libc", "compiler")


def add(matrix: Matrix, recordings: Sequence[Recording]) -> list[Recording]:
    """Record a stand-in for each set of versions that may be why a target differs.

    A target that is recorded alone can't know whether it will differ, and always gets one.
    """
    alone, project = len(recordings) == 1, matrix.project
    if alone:
        reference, own, suspects = (
            load_profile(project, project.reference),
            None,
            {*matrix.recorders},
        )
    else:
        name = reference_among(matrix.judge, recordings)
        reference = matrix.recorders[name].profile
        own = next(each for each in recordings if each.target == name)
        suspects = _differing(matrix.judge, recordings)
    if reference.is_the_users or reference.device != "cpu":
        return list(recordings)
    twins: dict[object, Profile] = {}
    current = {each.target: each for each in recordings}
    for each in recordings:
        recorder = matrix.recorders[each.target]
        theirs = recorder.profile
        # Between two profiles of one architecture, versions may be just what is being compared.
        if each.target not in suspects or theirs.arch == reference.arch or not recorder.in_sysroot:
            continue
        # A command does not say what it imports, and nor does a test that fails to.
        unknown = theirs.packages if recorder.work.in_process else project.runs_python
        if each.status is Status.RAN and (unknown or _skew(each, own)):
            libraries = (theirs.packages or ("python3-numpy",), theirs.requirements, theirs.pins)
            twin = dataclasses.replace(
                reference,
                name=f"{reference.name}-like-{theirs.name}",
                packages=libraries[0],
                requirements=theirs.requirements,
                pins=theirs.pins,
                resolved=True,
                without=(*reference.without, *theirs.without),
            )
            twin = twins.setdefault((libraries, theirs.without), twin)
            current[each.target] = dataclasses.replace(each, stand_in=twin.name)

    def record(profile: Profile) -> Recording:
        progress = matrix.progress_of(profile.name)
        recorder = Recorder(project, profile, matrix.request, progress)
        matrix.recorders[profile.name] = recorder
        found = recorder.record()
        progress(found.status, 1.0)
        return dataclasses.replace(found, stands_for=reference.name)

    # A command may write outside its copy, so those take turns.
    apart = any(run.wrote_outside for each in recordings for run in each.runs)
    made = map(record, twins.values()) if apart else side_by_side(record, twins.values())
    return [*current.values(), *made]


def settle(judge: Judge, recordings: Sequence[Recording]) -> list[Recording]:
    """Keep the stand-ins that make a difference, and note on each target what came of it."""
    current = {each.target: each for each in recordings if not each.stands_for}
    reference = current[reference_among(judge, list(current.values()))]
    kept = []
    for twin in (each for each in recordings if each.stands_for):
        served = [each for each in current.values() if each.stand_in == twin.target]
        if not served or twin.stands_for != reference.target:
            continue
        versions = listed(_skew(served[0], reference) or ["Debian's Python and packages"], 4)
        if twin.status is not Status.RAN:
            why = (twin.reason or "").partition("\n")[0]
            note = (
                f"a difference may be one of versions: {reference.target} can't have its own: {why}"
            )
        elif twin.target not in _differing(
            judge, [_plain(reference), _plain(twin)], but_alike=True
        ):
            note = f"{reference.target} gives the same with this target's versions ({versions})"
        else:
            note = f"compared with {twin.target}, which has this target's versions ({versions})"
            told = f"{reference.target} with the versions of {listed([e.target for e in served])}"
            kept.append(dataclasses.replace(twin, notes=(told,)))
        current |= {
            e.target: dataclasses.replace(e, notes=tuple(dict.fromkeys([*e.notes, note])))
            for e in served
        }
    return [*current.values(), *kept]


def _plain(recording: Recording) -> Recording:
    return dataclasses.replace(recording, stands_for="")


def _differing(
    judge: Judge, recordings: Sequence[Recording], *, but_alike: bool = False
) -> set[str]:
    """The targets with a result that other versions could explain.

    With `but_alike`, a test counts only if it ends otherwise than on the first.
    """
    results = compare_targets(judge, recordings, ()).results
    ends = {r.test: r.outcome for r in results if r.target == recordings[0].target and not r.name}
    return {
        result.target
        for result in results
        if not result.outcome.ok and result.outcome not in (Outcome.UNSTABLE, Outcome.TIMEOUT)
        if result.name or not but_alike or ends.get(result.test) is not result.outcome
    }


def _skew(target: Recording, reference: Recording | None) -> list[str]:
    """The target's versions that are not the reference's, or with none this machine's."""
    ours = target.environment.versions
    theirs = reference.environment.versions if reference else _on_host()
    names = sorted(ours.keys() & theirs.keys() - {*_SYSTEM}, key=lambda n: (n not in LIBRARIES, n))
    found = [f"{name} {ours[name]}" for name in names if ours[name] != theirs[name]]
    pythons = {versions.get("python", "").rpartition(".")[0] for versions in (ours, theirs)}
    return found + (
        [f"python {ours['python']}"] if len(pythons - {""}) > 1 and "python" in ours else []
    )


def _on_host() -> Mapping[str, str]:
    installed = dependencies.on_host().values()
    modules = {
        module: each.version for each in installed if each.compiled for module in each.modules
    }
    return modules | system_versions()
