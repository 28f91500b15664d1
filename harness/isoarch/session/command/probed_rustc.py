"""A script that stands in for rustc, and has it compile a mirror of the sources with probes.

    probed_rustc.py FOLDER RUNTIME IS_CROSS RUSTC... -- ARGUMENTS...

FOLDER has the plan. Probes that rustc refuses are left out, and it is asked again.
"""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

PROBES = "ISOARCH_RUST_PROBES"
"""Names the folder, in a build that is to have probes."""
PLAN = "plan.json"
_CAREFUL_ROUNDS = 4
"""After so many, a refusal costs the probes of a whole function."""


class Probe(NamedTuple):
    start: int
    end: int
    function: int
    """Where the function's body starts."""
    edits: list[tuple[int, int, str]]
    """Each is an offset, a rank among those at that offset, and the text to put in."""


def rendered(text: bytes, probes: Sequence[Probe]) -> tuple[bytes, list[tuple[int, int]]]:
    """With the range that each probe now has."""
    edits = sorted((*edit, at) for at, probe in enumerate(probes) for edit in probe.edits)
    result, done, ranges = bytearray(), 0, dict[int, tuple[int, int]]()
    for offset, _, addition, at in edits:
        result += text[done:offset]
        start = ranges[at][0] if at in ranges else len(result)
        result += addition.encode()
        done, ranges[at] = offset, (start, len(result))
    return bytes(result + text[done:]), [ranges[at] for at in range(len(probes))]


def blamed(
    probes: Sequence[Probe], ranges: Sequence[tuple[int, int]], span: tuple[int, int], widely: bool
) -> set[int]:
    """The innermost probe around a span and those within it, or else the nearest function's."""
    start, end = span
    around = [at for at, (a, b) in enumerate(ranges) if a <= start and end <= b]
    found = {at for at, (a, b) in enumerate(ranges) if start <= a and b <= end}
    found |= set(sorted(around, key=lambda at: ranges[at][1] - ranges[at][0])[:1])
    if (found and not widely) or not probes:
        return found
    nearest = min(range(len(probes)), key=lambda at: (at not in around, abs(ranges[at][0] - start)))
    return {at for at, probe in enumerate(probes) if probe.function == probes[nearest].function}


class _Mirror:
    """The whole file system as links, but for the probed files and the folders above them."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.top, self._root, self._file = folder / "mirror", root, folder / PLAN
        self._plan: dict[str, Any] = json.loads(self._file.read_text())
        self._ranges: dict[str, list[tuple[int, int]]] = {}
        for name in self._plan:
            self._write(name)
        for above in {above for name in self._ranges for above in (root / name).parents}:
            for entry in os.listdir(above) if os.access(above, os.R_OK) else ():
                if not os.path.lexists(link := self.of(above / entry)):
                    link.symlink_to(above / entry)

    def of(self, path: Path) -> Path:
        return self.top / path.relative_to("/")

    def _probes(self, name: str) -> list[Probe]:
        return [Probe(*each) for each in self._plan[name]["probes"]]

    def _write(self, name: str) -> None:
        source, size = self._root / name, self._plan[name]["size"]
        path = self.of(source)
        # Nothing may be written through a link, which leads to the sources themselves.
        if not source.is_file() or any(map(Path.is_symlink, self._above(path))):
            return
        text = source.read_bytes()
        text, self._ranges[name] = rendered(text, self._probes(name) if len(text) == size else [])
        if path.is_symlink() or not path.exists() or path.read_bytes() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(text)
            # Or cargo would think that it changed during the build.
            os.utime(path, (1, 1))

    def _above(self, path: Path) -> list[Path]:
        return [each for each in path.parents if each.is_relative_to(self.top)]

    def leave_out(self, errors: list[dict[str, Any]], widely: bool) -> bool:
        """Whether there was any probe to blame."""
        out: dict[str, set[int]] = {}
        for error in errors:
            spans = [
                (name, (span["byte_start"], span["byte_end"]))
                for span in _spans(error)
                if self._ranges.get(name := self._name(span["file_name"]))
            ]
            touched = [
                (name, span)
                for name, span in spans
                if any(a < span[1] and span[0] < b for a, b in self._ranges[name])
            ]
            for name, span in touched or spans[:1]:
                found = blamed(self._probes(name), self._ranges[name], span, widely)
                out.setdefault(name, set()).update(found)
        for name, refused in out.items():
            kept = [probe for at, probe in enumerate(self._probes(name)) if at not in refused]
            self._plan[name]["probes"] = kept
            self._write(name)
        self._file.write_text(json.dumps(self._plan))
        return any(out.values())

    def _name(self, reported: str) -> str:
        path = os.path.realpath(reported).removeprefix(str(self.top))
        return os.path.relpath(path, self._root)


def _spans(diagnostic: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for span in diagnostic["spans"]:
        yield span
        while span["expansion"]:
            yield (span := span["expansion"]["span"])


def _option(arguments: Sequence[str], name: str) -> str:
    joined = (word.partition("=")[2] for word in arguments if word.startswith(f"{name}="))
    apart = (value for word, value in zip(arguments, arguments[1:], strict=False) if word == name)  # noqa: RUF007
    return next(joined, next(apart, ""))


def main(folder: Path, runtime: str, is_cross: bool, rustc: list[str], arguments: list[str]) -> int:
    root = Path(os.environ["ISOARCH_FOLDER"]).resolve()
    plain = [*rustc, *arguments, f"-Ldependency={runtime}"]
    given = next((word for word in arguments if word.endswith(".rs") and os.path.isfile(word)), "")
    target, source = _option(arguments, "--target"), Path(given).resolve()
    builds = _option(arguments, "--crate-name").startswith("build_script_")
    builds |= _option(arguments, "--crate-type") == "proc-macro" or (is_cross and not target)
    if not given or builds or not source.is_relative_to(root):
        os.execvp(plain[0], plain)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        mirror = _Mirror(folder, root)
        # What the program says of its own files stays as it was.
        start, named = source.parent, os.path.dirname(given)
        words = [str(mirror.of(source)) if word == given else word for word in plain]
        words += [f"--remap-path-prefix={mirror.top}=/"]
        words += [f"--remap-path-prefix={mirror.of(start)}={named}"]
        words += [] if _option(arguments, "--cap-lints") else ["--cap-lints=allow"]
        words += [f"--extern=isoarch_probe={runtime}/libisoarch_probe.rlib"]
        in_json = bool(_option(arguments, "--error-format"))
        words += [] if in_json else ["--error-format=json"]
        for attempt in range(4 * _CAREFUL_ROUNDS):
            done = subprocess.run(words, stderr=subprocess.PIPE, close_fds=False)
            said = [json.loads(line) for line in done.stderr.splitlines() if line[:2] == b'{"']
            errors = [each for each in said if each.get("level") == "error"]
            if not done.returncode or not mirror.leave_out(errors, attempt >= _CAREFUL_ROUNDS):
                break
    sys.stderr.buffer.write(done.stderr if in_json or done.returncode else b"")
    return done.returncode


if __name__ == "__main__":
    _, where, built, cross, *rest = sys.argv
    middle = rest.index("--")
    sys.exit(main(Path(where), built, cross == "1", rest[:middle], rest[middle + 1 :]))
