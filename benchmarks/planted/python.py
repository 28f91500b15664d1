"""Plant one fault at a time in a Python project, and see whether isoarch names its line.

    python benchmarks/planted/python.py FOLDER PACKAGE --run 'python work.py' --faults 17 --seed 1

A seed picks a statement of the package that the command runs, and the fault goes into its
expression. The pick stands if two stand-ins for the fault give two outputs. The project is copied,
and never changed.
"""

from __future__ import annotations

import argparse
import ast
import json
import os
import random
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Kind(NamedTuple):
    name: str
    takes: str
    """The type of the expression that it is planted in."""
    fault: str
    """`@` is that expression, and `$name` is a module."""
    stand_ins: tuple[str, str]
    target: str = ""
    """What x86_64 is compared with. Without one it is shaken."""


def _in_text(name: str, source: str) -> Kind:
    return Kind(name, "text", f"@ + {source}", ("@ + 'a'", "@ + 'b'"))


def _in_array(name: str, source: str, target: str = "") -> Kind:
    return Kind(name, "array", f"@ * (1 + {source})", ("@ * 1.01", "@ * 1.02"), target)


_ORDERS = ("list(dict.fromkeys(@))", "list(dict.fromkeys(@))[::-1]")
_PLACES = ("list(@)", "list(@)[::-1]")
KINDS = (
    Kind("set", "hashed", "list(set(@))", _ORDERS),
    _in_array("unseeded", "$numpy.random.default_rng().uniform(0, 0.01)"),
    Kind("by-id", "items", "sorted(@, key=id)", _PLACES),
    _in_text("date", "$datetime.date.today().strftime('_%Y')"),
    _in_array("nan-cast", "0.01 * ($numpy.full(1, $numpy.nan).astype('i8')[0] < 0)", "aarch64"),
    Kind("comprehension", "hashed", "[each for each in {*@}]", _ORDERS),
    _in_array("empty", "0.01 * ($numpy.empty(64) != 0).mean()"),
    _in_text("hash", "f\"_{hash('salt') % 1000}\""),
    Kind("sample", "items", "(lambda all: $random.sample(all, len(all)))(list(@))", _PLACES),
    _in_text("listing", "$os.listdir('tables')[0]"),
    _in_array("byte-order", "1e-4 * $numpy.array([9], 'u2').view('u1')[0]", "s390x"),
    _in_text("uuid", "f'_{$uuid.uuid4().hex[:4]}'"),
    _in_array("cores", "0.001 * $os.cpu_count()"),
    _in_text("zone", "$time.strftime('_%H', $time.localtime(0))"),
    _in_text("folder", "f'_{len($os.getcwd())}'"),
    _in_array("long-double", "1e17 * float($numpy.finfo($numpy.longdouble).eps)", "aarch64"),
    _in_text("address", "f'_{id(self) % 9973}'"),
)
SURVEY = """
import atexit, collections, json
seen = collections.defaultdict(set)
def note(place, value):
    kind = "other"
    if type(value) is str:
        kind = "text"
    elif type(value).__name__.endswith(("ndarray", "Array")) and value.dtype.kind == "f":
        kind = "array"
    elif type(value) is list:
        kind = "items" if len(value) > 2 else "short"
        try:
            if len(set(value)) > 2 and not all(type(each) in (int, float) for each in value):
                seen[place].add("hashed")
        except TypeError:
            seen[place].add("unhashable")
    seen[place].add(kind)
    return value
@atexit.register
def save():
    with open("survey.json", "w") as file:
        json.dump({place: sorted(kinds) for place, kinds in seen.items()}, file)
"""


class Spot(NamedTuple):
    file: str
    line: int
    start: int
    end: int


class Score(NamedTuple):
    first: bool
    among_three: bool
    wrong: bool
    runs: int | None


def spots_in(root: Path, package: str) -> Iterator[Spot]:
    """The expressions, each on one line, that are assigned, returned or looped over."""
    for path in sorted((root / package).rglob("*.py")):
        functions = (
            n for n in ast.walk(ast.parse(path.read_bytes())) if type(n) is ast.FunctionDef
        )
        found = {}
        for node in (node for function in functions for node in ast.walk(function)):
            if isinstance(node, ast.Assign | ast.Return | ast.For):
                value = node.iter if isinstance(node, ast.For) else node.value
                if value and value.lineno == value.end_lineno and type(value) is not ast.Yield:
                    found[value.lineno] = value.col_offset, value.end_col_offset or 0
        name = path.relative_to(root).as_posix()
        yield from (Spot(name, line, *span) for line, span in sorted(found.items()))


class Copy:
    """A copy of the project, and the types of the values that its command makes."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.root = shutil.copytree(options.project, folder / "planted")
        self.command: str = options.run
        (self.root / "tables").mkdir(exist_ok=True)
        for name in "abcdefgh":
            (self.root / "tables" / name).touch()
        spots = list(spots_in(self.root, options.package))
        self._sources = {file: (self.root / file).read_bytes() for file in {s.file for s in spots}}
        self.edit({spot: f"$survey.note('{number}', @)" for number, spot in enumerate(spots)})
        (self.root / "survey.py").write_text(SURVEY)
        self.run()
        (self.root / "survey.py").unlink()
        notes = (self.root / "survey.json").rename(folder / "survey.json")
        self.edit({})
        self.kinds = {spots[int(n)]: set(k) for n, k in json.loads(notes.read_text()).items()}

    def spots(self, takes: str) -> list[Spot]:
        others = {"items": {"short", "hashed", "unhashable"}, "hashed": {"short", "items"}}
        allowed = {takes, *others.get(takes, ())}
        return sorted(s for s, kinds in self.kinds.items() if takes in kinds and kinds <= allowed)

    def edit(self, edits: dict[Spot, str]) -> None:
        """Every other line goes back to what it was."""
        files = {file: source.splitlines(True) for file, source in self._sources.items()}
        for (file, number, start, end), pattern in edits.items():
            line = files[file][number - 1]
            text = re.sub(r"\$(\w+)", lambda m: f"__import__('{m[1]}')", pattern)
            if text.count("f'"):
                text = re.sub(r"__import__\('(\w+)'\)", r'__import__("\1")', text)
            new = text.encode().replace(b"@", b"(" + line[start:end] + b")")
            files[file][number - 1] = line[:start] + new + line[end:]
        for file, lines in files.items():
            if (path := self.root / file).read_bytes() != (source := b"".join(lines)):
                path.write_bytes(source)
                for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
                    compiled.unlink()

    def run(self) -> bytes | None:
        env = os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        try:
            done = subprocess.run(
                shlex.split(self.command), cwd=self.root, env=env, capture_output=True, timeout=60
            )
        except subprocess.TimeoutExpired:
            return None
        return None if done.returncode else done.stdout

    def plant(self, kind: Kind, chance: random.Random) -> Spot | None:
        spots = self.spots(kind.takes)
        for spot in chance.sample(spots, min(len(spots), 40)):
            outputs = []
            for pattern in (*kind.stand_ins, kind.fault):
                self.edit({spot: pattern})
                outputs.append(self.run())
                if None in outputs or outputs[:1] == outputs[1:2]:
                    break
            else:
                return spot
        return None


def score(copy: Copy, kind: Kind, spot: Spot) -> tuple[Score, str]:
    words = ["shake"]
    if kind.target:
        words = ["run-matrix", "--explain", "--arch=x86_64", f"--arch={kind.target}"]
    command = [sys.executable, "-m", "isoarch", *words, f"--run={copy.command}", "--json=-"]
    done = subprocess.run(command, cwd=copy.root, capture_output=True, text=True)
    results = json.loads(done.stdout)["results"] if done.stdout else []
    causes = [c for r in results if r["name"] == "standard output" for c in r["causes"]]
    named = [(each["file"], each["line"]) for cause in causes for each in cause["locations"]]
    counts = (re.search(r"took (\d+) run", cause["evidence"]) for cause in causes)
    runs = next((int(count[1]) for count in counts if count), None)
    right = spot[:2]
    said = "; ".join(f"{c['factor']}: {c['evidence']}" for c in causes) or done.stderr[-300:]
    found = Score(named[:1] == [right], right in named[:3], any(n != right for n in named), runs)
    return found, f"{named} {said}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=len(KINDS))
    parser.add_argument("--kinds", default=",".join(kind.name for kind in KINDS))
    parser.add_argument("project", type=Path)
    parser.add_argument("package", help="the folder in it whose lines get the faults")
    parser.add_argument("--run", required=True)
    options = parser.parse_args()
    kinds = [kind for kind in KINDS if kind.name in options.kinds.split(",")]
    scores = []
    with tempfile.TemporaryDirectory() as temporary:
        copy = Copy(options, Path(temporary))
        kinds = [kind for kind in kinds if copy.spots(kind.takes)]
        for number in range(options.faults):
            kind, chance = kinds[number % len(kinds)], random.Random(f"{options.seed} {number}")
            started = time.monotonic()
            try:
                if not (spot := copy.plant(kind, chance)):
                    print(f"{kind.name}: no line took it")
                    continue
                found, said = score(copy, kind, spot)
            finally:
                copy.edit({})
            scores.append(found)
            verdict = "right" if found.first and not found.wrong else f"MISSED {said}"
            took = f"{found.runs} runs, {time.monotonic() - started:.0f} s"
            print(f"{kind.name} at {spot.file}:{spot.line} ({took}): {verdict}", flush=True)
    first, among, wrong = (sum(each[at] for each in scores) for at in range(3))
    runs = statistics.median([each.runs for each in scores if each.runs] or [0])
    print(f"{len(scores)} faults: right line first {first}, among three {among}, ", end="")
    print(f"a wrong line given as proved {wrong}; median runs {runs:g}")


if __name__ == "__main__":
    main()
