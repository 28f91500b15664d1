"""`--reproducer`: the first operation that differs, alone, small, and seen to differ."""

from __future__ import annotations

import dataclasses
import shutil
import tempfile
from pathlib import Path

from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.causes.traces import scripts
from isoarch.causes.traces.operations import Examined, about
from isoarch.judge.results import TraceFindings
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.project import Project
from isoarch.record.environment import LIBRARIES
from isoarch.record.probes import INPUT, RESULT
from isoarch.record.wire import Command, Mode
from isoarch.store import names
from isoarch.wording import plain
from isoarch.work import Request

SCRIPT = "reproduce.py"


def with_reproducer(difference: Difference, examined: Examined, folder: Path) -> TraceFindings:
    findings, said = examined.findings, about(examined.first)
    candidates: list[tuple[scripts.Script, scripts.Cut]] = []
    with tempfile.TemporaryDirectory(prefix="isoarch-") as scratch:
        trial, final = (Path(scratch, name) for name in ("trial", "final"))
        trial.mkdir()
        for number, call in enumerate(said.get("calls", ())):
            inputs = examined.first.get(f"{INPUT}{number}", ())
            script = scripts.Script(said["framework"], call, inputs, f"call{number}-")
            script.save(trial, {})
            cuts = script.cuts(examined.first[RESULT][0][0].shape, examined.first_index)
            candidates += [(script, cut) for cut in cuts]
        if not candidates:
            return dataclasses.replace(
                findings, no_reproducer="no single call of the framework's differs"
            )
        (trial / SCRIPT).write_text(scripts.trial_text(candidates))
        lines = zip(
            *(text.split() for text in _outputs(difference, trial)), candidates, strict=False
        )
        for *_, (script, cut) in [row for row in lines if row[0] != row[1] and "-" not in row[:2]][
            :3
        ]:
            script = dataclasses.replace(script, stem="input")
            shutil.rmtree(final, ignore_errors=True)
            final.mkdir()
            script.save(final, cut)
            (final / SCRIPT).write_text(scripts.reproducer_text(script, cut, ()))
            outputs = _outputs(difference, final)
            if all(outputs) and outputs[0] != outputs[1]:
                text = scripts.reproducer_text(script, cut, _comment(difference, script, outputs))
                (final / SCRIPT).write_text(text)
                return dataclasses.replace(
                    findings, reproducer=str(_keep(final, folder, difference))
                )
    why = "run alone in a script, its first operation does not show the difference"
    return dataclasses.replace(findings, no_reproducer=why)


def _outputs(difference: Difference, folder: Path) -> list[str]:
    """What the script in `folder` prints on each target. Empty where it fails."""

    def run(side: Side) -> str:
        variables = {**side.setup.profile.env, "DEVICE": side.setup.profile.device}
        project = Project(folder, include=("*.npy",), runs_python=False)
        profile = dataclasses.replace(side.setup.profile, env=variables)
        mode = Mode(command=Command(("python", SCRIPT)))
        request = Request(timeout=side.recorder.request.timeout, mode=mode)
        runs = Recorder(project, profile, request, side.recorder.progress).record().runs
        return runs[0].values[0].read().decode() if runs and runs[0].outcome.ok else ""

    return side_by_side(run, [difference.home, difference.away])


def _comment(difference: Difference, script: scripts.Script, outputs: list[str]) -> list[str]:
    lines = [f"{script.call['function']} gives other bits on two machines, from the same inputs."]
    for side, output in zip((difference.home, difference.away), outputs, strict=True):
        found = side.recording.environment
        facts = [side.setup.arch.machine, found.emulator or found.gpu or found.cpu]
        facts += [f"{name} {found.versions[name]}" for name in LIBRARIES if name in found.versions]
        facts += [
            f"{name}={value}"
            for name, value in found.variables.items()
            if not name.startswith("ISOARCH_")
        ]
        lines += [
            "",
            f"On {', '.join(facts)}, it prints:",
            *(f"  {line}" for line in output.splitlines()),
        ]
    return list(map(plain, lines))


def _keep(made: Path, folder: Path, difference: Difference) -> Path:
    key = names.Key(difference.subject.test, difference.subject.name or "")
    name = names.file_name(key).removesuffix(names.SUFFIX).replace("/", ".")
    place = folder / f"{name}.{difference.away.name}"
    for old in place.glob("input*.npy"):
        old.unlink()
    shutil.copytree(made, place, dirs_exist_ok=True)
    return place / SCRIPT
