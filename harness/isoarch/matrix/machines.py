"""Recordings that `--as` names after their machines, so that two of one target can be compared."""

from __future__ import annotations

import dataclasses
import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.project import Project
from isoarch.record.recording import Recording, Status
from isoarch.record.wire import Mode
from isoarch.targets.files import is_code
from isoarch.targets.profile import TARGET_NAME, Profile, profile_names
from isoarch.wording import listed, plain

_EVERY = "all"


def check_name(
    project: Project, name: str, profiles: Sequence[Profile], folder: Path | None
) -> None:
    """Before anything runs."""
    if folder is None:
        raise IsoarchError("--as names a recording, so it goes with --record DIR")
    if not TARGET_NAME.match(name) or name.lower() == _EVERY:
        raise IsoarchError(
            f'--as "{plain(name)}": a name has up to 64 letters, digits and "_.+-", starts with a '
            f'letter or a digit, and is neither "shared" nor "{_EVERY}"'
        )
    if len(profiles) != 1:
        raise IsoarchError(
            f"--as names one recording, but this would make one for each of "
            f"{listed([profile.name for profile in profiles])}. Choose one with --arch."
        )
    if name.lower() != profiles[0].name and name.lower() in profile_names(project):
        raise IsoarchError(
            f'--as "{name}": that is another target, which a recording of {profiles[0].name} '
            "would pass for. Name the machine, as in --as laptop."
        )


def named(recording: Recording, name: str) -> Recording:
    return dataclasses.replace(recording, target=name.lower(), profile=recording.target)


def as_targets(recordings: Sequence[Recording]) -> list[Recording]:
    """Under their profiles' names again, for accepting: goldens belong to targets."""
    for a, b in itertools.combinations(recordings, 2):
        if a.owner == b.owner:
            raise IsoarchError(
                f"{a.target} and {b.target} are both {a.owner}, and share its goldens. "
                "To accept, name the folder of one of them."
            )
    return [dataclasses.replace(each, target=each.owner, profile="") for each in recordings]


def selected(recordings: Sequence[Recording], names: Sequence[str]) -> list[Recording]:
    """By name, those that `--arch` asks for by their own names or their profiles', or else all."""
    chosen: dict[str, Recording] = {}
    for name in map(str.lower, names or [_EVERY]):
        found = [each for each in recordings if name in (each.target, each.owner, _EVERY)]
        chosen |= {each.target: each for each in found or [absent(name)]}
    return [chosen[name] for name in sorted(chosen)]


def absent(name: str, runner: str = "native") -> Recording:
    return Recording(name, runner, Status.UNAVAILABLE, "there is no recording")


def refuse_unlike(recordings: Sequence[Recording]) -> None:
    """A difference is put down to the machines, so nothing else may differ."""
    ran = [each for each in recordings if each.status is Status.RAN]
    for a, b in itertools.combinations(ran, 2):
        if (ours := _work(a.mode)) != (theirs := _work(b.mode)):
            raise IsoarchError(
                f"{a.target} and {b.target} recorded different work: {plain(ours)}, and "
                f"{plain(theirs)}. Record both with the same options."
            )
        here, there = a.source or {}, b.source or {}
        changed = [n for n in here if there.get(n, here[n]) != here[n] and is_code(Path(n))]
        if changed:
            raise IsoarchError(
                f"{a.target} and {b.target} were recorded from different source: "
                f"{listed(sorted(changed))}. Record both from one commit."
            )


def with_builds(recordings: Sequence[Recording]) -> list[Recording]:
    """Each says how it was built, if they were not all built alike."""
    builds = {r.target: r.mode.command.builds for r in recordings if r.mode.command}

    def noted(recording: Recording) -> Recording:
        steps = "; ".join(map(shlex.join, builds.get(recording.target, ())))
        note = f"built with {steps}" if steps else "with no --build"
        return dataclasses.replace(recording, notes=(*recording.notes, note))

    return list(map(noted, recordings) if len({*builds.values()}) > 1 else recordings)


def _work(mode: Mode) -> str:
    """The options that decide what is recorded. Each machine may need a --build of its own."""
    words = ["--asserts" if mode.asserts else "the tests' goldens"]
    options = {"--ignore": mode.ignored}
    if command := mode.command:
        words = [f"--run {command.test.partition('::')[2]!r}"]
        options |= {"--output": command.outputs, "--scrub": command.scrubs}
    words += [f"{option} {each!r}" for option in options for each in sorted({*options[option]})]
    return " ".join(words)
