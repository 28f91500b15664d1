"""`isoarch targets`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from isoarch.cli import options
from isoarch.project import Project, find_project
from isoarch.report.json_report import SCHEMA
from isoarch.report.words import plain
from isoarch.targets import runners
from isoarch.targets.profile import load_profile, profile_names


def command(json: options.Json = None) -> None:
    """List each profile: whether it can run here, and if not, what to do."""
    project = find_project(Path.cwd())
    names = dict.fromkeys([*project.targets, *profile_names(project)])
    rows = [_row(project, name) for name in names]
    if json != "-":
        width = max(map(len, names)) + 1
        for row in rows:
            name = row["name"] + "*" * row["default"]
            advice = f": {row['reason']}" if row["reason"] else ""
            print(plain(f"{name:{width}}  {row['runner']:6}  {row['status']}{advice}"))
        print("* runs by default")
    if json:
        options.write_json(json, {"schema": SCHEMA, "targets": rows})


def _row(project: Project, name: str) -> dict[str, Any]:
    profile = load_profile(project, name)
    choice = runners.choose(profile)
    status, reason = "ready", None
    if choice.obstacle:
        status, reason = "unavailable", choice.obstacle
    elif not choice.provisioned:
        status, reason = "available", f"provisioned on first use, or by `isoarch prepare {name}`"
    return {
        "name": name,
        "arch": profile.arch,
        "device": profile.device,
        "runner": choice.runner,
        "default": name in project.targets,
        "optional": profile.optional,
        "status": status,
        "reason": reason,
    }
