"""Where no line can be proved, finding the file by building only some files with other flags.

It puts no probes in, so it serves where they hide the cause, as when only a vectorised loop
shows it.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from isoarch.causes.locate.case import Case, Effect, End, Found
from isoarch.causes.locate.gcc import CURE, curing, uses_gcc
from isoarch.causes.locate.search import needed
from isoarch.causes.locate.sites import project_file
from isoarch.provision.languages.base import Build
from isoarch.provision.languages.c import C
from isoarch.provision.languages.fortran import FORTRAN
from isoarch.variation.trial import Alteration
from isoarch.wording import listed

# gcc starts each of its passes through this. A source goes by its checksum, since each build has a
# folder of its own.
_WRAPPER = """#!/bin/sh
case ${{1##*/}} in cc1|cc1plus|f951) ;; *) exec "$@";; esac
for word in "$@"; do
    [ "$word" != "$1" ] && [ -f "$word" ] || continue
    sum=$(cksum < "$word" | tr " " -)
    printf '%s %s\\n' "$sum" "$(realpath -- "$word")" >> "$0.log"
    case " ${cure} " in *" $sum "*|" * ") chosen=1;; esac
done
[ -z "$chosen" ] || set -- "$@" -w {flags}
exec "$@"
"""


def by_file(case: Case) -> Found | None:
    if case.between_runs or not uses_gcc(case) or case.out_of_reach():
        return None
    for end, flags in _experiments(case):
        compiler = end.trial.alteration.applied_to(end.recorder.profile).compiler
        if compiler == "gcc" and (found := _bisect(case, end, flags)):
            return found
    return None


def _experiments(case: Case) -> Iterator[tuple[End, tuple[str, ...]]]:
    """The flags that confirmed the factor, if any did. Otherwise, each side unoptimised."""
    ends = sorted(case.ends, key=lambda end: len(end.trial.alteration.cflags))
    if ends[0].recorder is ends[1].recorder:
        if flags := ends[1].trial.alteration.cflags:
            yield ends[0], flags
    else:
        for end in sorted(ends, key=lambda end: end.is_emulated):
            yield end, C.flags[Build.WRAPPING]


def _bisect(case: Case, end: End, flags: tuple[str, ...]) -> Found | None:
    wrapper = case.folder_for("files", end.recorder.profile, flags) / "wrapper"
    wrapper.write_text(_WRAPPER.format(cure=CURE, flags=shlex.join(flags)))
    wrapper.chmod(0o755)
    build = Alteration(cflags=("-wrapper", str(wrapper)), build_env=(("CCACHE_DISABLE", "1"),))
    how = f"built with {' '.join(flags)}"
    everywhere = case.run(end, f"every file {how}", build + curing(end, ["*"]))
    if case.effect(end, everywhere) is not Effect.CURED:
        return None
    compiled = _compiled(wrapper.with_suffix(".log"), end.recorder.project.root)

    def attempt(files: Sequence[str]) -> Effect:
        chosen = [each for file in files for each in compiled[file]]
        cure = curing(end, [checksum for checksum, _ in chosen], [path for _, path in chosen])
        return case.effect(
            end, case.run(end, f"{listed(files, 1) or 'no file'} {how}", build + cure)
        )

    if attempt([]) is not Effect.NONE or not (found := needed(list(compiled), attempt)):
        return None
    count = len(found.enough)
    which = "that file alone" if count == 1 else f"only {count} files"
    return Found(
        f"The difference comes from {listed(found.shown, 3)}: with {which} {how}, {end.title} "
        f"gives the output of {case.other(end).title}."
    )


def _compiled(log: Path, root: Path) -> dict[str, set[tuple[str, str]]]:
    """For each source of the project's, the checksum and path of each copy that was compiled."""
    found: dict[str, set[tuple[str, str]]] = {}
    for line in log.read_text(errors="replace").splitlines() if log.exists() else ():
        checksum, _, path = line.partition(" ")
        is_source = any(language.sources.search(path) for language in (C, FORTRAN))
        if is_source and (file := project_file(path, root)):
            found.setdefault(file, set()).add((checksum, path))
    return dict(sorted(found.items()))
