"""Bringing a recording of format 1 up to date."""

from __future__ import annotations

from typing import Any

import msgspec

_SKIPPED_IN_PART = "skipped in part"


def from_format_1(stored: object) -> dict[str, Any]:
    """Format 1 kept versions and events in one table of strings, told apart by their prefixes."""
    recording = msgspec.convert(stored, dict[str, Any])
    flat = msgspec.convert(recording.get("environment", {}), dict[str, str])

    def take(prefix: str) -> dict[str, str]:
        names = [name for name in flat if name.startswith(prefix)]
        return {name.removeprefix(prefix): flat.pop(name) for name in names}

    recording["lost_hosts"] = [{"host": k, "cause": v} for k, v in take("lost ").items()]
    recording["not_varied"] = [{"factor": k, "why": v} for k, v in take("not varied ").items()]
    recording["environment"] = {
        **{name: flat.pop(name, "") for name in ("cpu", "gpu", "emulator", "image")},
        "debian_packages": take("deb "),
        "wheels": take("wheel "),
        "versions": flat,
    }
    repeats = msgspec.convert(recording.get("repeats", []), list[dict[str, Any]])
    for holder in (recording, *repeats):
        holder["runs"] = list(
            map(_run, msgspec.convert(holder.get("runs", []), list[dict[str, Any]]))
        )
    return recording | {"repeats": repeats}


def _run(run: dict[str, Any]) -> dict[str, Any]:
    marks = msgspec.convert(run.get("marks", []), list[str])
    kept = [mark for mark in marks if mark != _SKIPPED_IN_PART]
    return run | {"marks": kept, "skipped_in_part": kept != marks}
