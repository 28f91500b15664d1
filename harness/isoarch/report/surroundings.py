"""What reports say of a target itself: how it ran, and what sets it apart from the others."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from isoarch.record.environment import LIBRARIES
from isoarch.record.recording import Recording, Sent, Status
from isoarch.wording import counted, listed, plain

_COMPUTING = re.compile(r"avx|fma|f16c|s?sse|amx|asimd|fphp|sve|sme|bf16|i8mm|neon|vfp|vx|nnpa")
"""The CPU features that are most likely to move a result."""


def facts(target: Recording) -> dict[str, str]:
    """Its environment as one table, under the names that the JSON report has for them."""
    found = target.environment
    named = {"cpu": found.cpu, "gpu": found.gpu, "emulator": found.emulator}
    named |= {"cpu features": " ".join(found.cpu_features), "profile": target.profile}
    table = _versions(target) | {name: text for name, text in named.items() if text}
    table |= {f"env {name}": value for name, value in found.variables.items()}
    return table | ({"cflags": shlex.join(found.cflags)} if found.cflags else {}) | _events(target)


def target_state(target: Recording) -> str:
    if target.status is not Status.RAN:
        state = "unavailable, did not run" if target.status is Status.UNAVAILABLE else "failed"
        return f"{state}: {target.reason}"
    found = target.environment
    notes = [f"{key}: {text}" for key, text in _events(target).items()]
    if settings := [*(f"{name}={_short(v)}" for name, v in found.variables.items()), *found.cflags]:
        notes.insert(0, f"with {' '.join(settings)}")
    notes += target.notes
    if target.sent:
        notes += sending(target.sent)
    if target.coverage.deselected:
        notes.append(f"{counted(len(target.coverage.deselected), 'test')} deselected")
    if target.profile:
        notes.insert(0, f"with the profile {target.profile}")
    how = found.emulator or found.gpu or target.runner
    return "\n".join([f"ran as {target.machine} ({how})", *notes])


def sending(sent: Sent) -> list[str]:
    packages = f", and the packages {listed(sent.packages, 12)}" if sent.packages else ""
    lines = [f"sent {counted(sent.files, 'file')} ({sent.size / 1000:,.0f} kB){packages}"]
    if sent.held_back:
        lines.append(f"held back {listed(sent.held_back, 8)}; `include` in the settings sends more")
    return lines


def skew(targets: Sequence[Recording]) -> list[str]:
    """A line for each library whose version is not the same on all targets that report one."""
    return [
        plain(f"{name} " + "; ".join(f"{v} on {', '.join(names)}" for v, names in found.items()))
        for name, found in _by_version(targets).items()
        if len(found) > 1
    ]


def processors(targets: Sequence[Recording]) -> list[str]:
    """What sets apart the CPUs of one architecture, which libraries choose their kernels by."""
    real = [each for each in targets if each.status is Status.RAN and not each.emulated]
    lines = []
    for machine in dict.fromkeys(each.machine for each in real):
        alike = {each.target: each.environment for each in real if each.machine == machine}
        models: dict[str, list[str]] = {}
        for name, found in alike.items():
            models.setdefault(found.cpu or "unknown", []).append(name)
        if len(models) > 1:
            lines.append("; ".join(f"{m} on {', '.join(names)}" for m, names in models.items()))
        known = {name: set(each.cpu_features) for name, each in alike.items() if each.cpu_features}
        only: dict[tuple[str, ...], list[str]] = {}
        for feature in sorted(set().union(*known.values()), key=_computing_first):
            only.setdefault(tuple(n for n in known if feature in known[n]), []).append(feature)
        only.pop(tuple(known), None)
        lines += [
            f"features only on {', '.join(names)}: {listed(only[names], 20)}" for names in only
        ]
    return list(map(plain, lines))


def _computing_first(feature: str) -> tuple[bool, str]:
    return not _COMPUTING.match(feature), feature


def libraries(targets: Sequence[Recording]) -> str:
    """Those that the tests imported, and that have one version on all targets."""
    imported = {name for target in targets for name in target.environment.versions}
    ran = sum(target.status is Status.RAN for target in targets)
    alike = [
        f"{name} {version}" + (f" ({' and '.join(having)} only)" if len(having) < ran else "")
        for name, found in sorted(_by_version(targets).items(), key=lambda p: p[0] not in LIBRARIES)
        if len(found) == 1 and name in imported - {"python", "libc", "compiler"}
        for version, having in found.items()
    ]
    return plain(listed(alike, 10))


def _versions(target: Recording) -> dict[str, str]:
    found = target.environment
    table = found.versions | ({"image": found.image} if found.image else {})
    table |= {f"deb {name}": version for name, version in found.debian_packages.items()}
    return table | {f"wheel {name}": version for name, version in found.wheels.items()}


def _events(target: Recording) -> dict[str, str]:
    lost = {f"lost {each.host}": each.cause for each in target.lost_hosts}
    return lost | {f"not varied {each.factor}": each.why for each in target.not_varied}


def _by_version(targets: Sequence[Recording]) -> dict[str, dict[str, list[str]]]:
    versions: dict[str, dict[str, list[str]]] = {}
    for target in targets:
        for name, text in _versions(target).items():
            version = _compiler_version(text) if name == "compiler" else text
            versions.setdefault(name, {}).setdefault(version, []).append(target.target)
    return versions


def _compiler_version(line: str) -> str:
    numbers = re.findall(r"\d+\.\d+\.\d+", line)
    return f"{'clang' if 'clang' in line else 'gcc'} {numbers[-1]}" if numbers else line


def _short(value: str) -> str:
    return shlex.quote(value if len(value) <= 40 else f"{value[:39]}…")
