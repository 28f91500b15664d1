"""`isoarch targets`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from isoarch.cli import options
from isoarch.cli.files import write_json
from isoarch.errors import IsoarchError
from isoarch.project import Project, find_project
from isoarch.report.json_report import SCHEMA
from isoarch.runners import table as runners
from isoarch.targets.profile import load_profile, profile_names
from isoarch.wording import plain

INVALID = "invalid"


@dataclass(frozen=True)
class _Row:
    """Its fields are those of the JSON."""

    name: str
    arch: str
    device: str
    runner: str
    default: bool
    optional: bool
    status: str
    reason: str | None


def command(json: options.Json = None) -> None:
    """List each profile: whether it can run here, and if not, what to do."""
    project = find_project(Path.cwd())
    names = dict.fromkeys([*project.targets, *profile_names(project)])
    rows = [_row(project, name) for name in names]
    if json != "-":
        width = max(map(len, names)) + 1
        for row in rows:
            name = f"{row.name}*" if row.default else row.name
            advice = f": {row.reason}" if row.reason else ""
            print(plain(f"{name:{width}}  {row.runner:6}  {row.status}{advice}"))
        print("* runs by default")
    if json:
        write_json(json, {"schema": SCHEMA, "targets": [asdict(row) for row in rows]})
    if faults := [row.reason or "" for row in rows if row.status == INVALID]:
        raise IsoarchError("\n".join(dict.fromkeys(faults)))


def _row(project: Project, name: str) -> _Row:
    try:
        profile = load_profile(project, name)
    except IsoarchError as error:
        return _Row(name, "", "", "", name in project.targets, False, INVALID, str(error))
    choice = runners.choose(profile)
    status, reason = "ready", None
    if choice.obstacle:
        status, reason = "unavailable", choice.obstacle
    elif not choice.provisioned:
        status, reason = "available", f"provisioned on first use, or by `isoarch prepare {name}`"
    default = name in project.targets
    return _Row(
        name, profile.arch, profile.device, choice.runner, default, profile.optional, status, reason
    )
