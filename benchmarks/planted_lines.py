"""Plant faults in a project, one at a time, and score the lines that isoarch names.

    python benchmarks/planted_lines.py FOLDER --build make --run ./tool --faults 20 --seed 1

A fault goes into a line that the seed picks among those that run, and is kept if the output then
changes and the command still ends well. The project is copied, and never changed.
"""

import argparse
import json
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

from planted import c


def output_of(folder: Path, options: argparse.Namespace) -> bytes | None:
    try:
        for command in (options.build, options.run):
            limit = 20 if command is options.run else None
            done = subprocess.run(
                shlex.split(command), cwd=folder, capture_output=True, check=True, timeout=limit
            )
    except subprocess.SubprocessError:
        return None
    return done.stdout


def edited(path: Path, number: int, factor: str | None) -> str:
    lines = path.read_text(encoding="latin-1").split("\n")
    lines[number - 1] = c.planted(lines[number - 1], factor)
    return "\n".join(lines)


def faults(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str, int]]:
    generator = random.Random(options.seed)
    places = c.candidates(options.project, options.build, options.run)
    generator.shuffle(places)
    factors = [f for f in generator.sample(sorted(c.FAULTS), len(c.FAULTS)) if f in options.kinds]
    screen = shutil.copytree(options.project, scratch / "screen")
    usual, count = output_of(screen, options), 0
    for file, number in places:
        (screen / file).write_text(edited(options.project / file, number, None), "latin-1")
        changed = output_of(screen, options) not in (None, usual)
        shutil.copy(options.project / file, screen / file)
        if changed:
            yield factors[count % len(factors)], file, number
            count += 1


def causes_of(folder: Path, target: str | None, options: argparse.Namespace) -> list[dict]:
    verb = ["run-matrix", "--explain", "--arch=x86_64", f"--arch={target}"] if target else ["shake"]
    work = ["--build", options.build, "--run", options.run, "--json=-"]
    command = [sys.executable, "-m", "isoarch", *verb, *work]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    results = json.loads(done.stdout)["results"] if done.stdout else []
    return [cause for result in results for cause in result["causes"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--build", required=True)
    parser.add_argument("--run", required=True)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--kinds", nargs="+", default=c.FAULTS, help="leave fma out where the build has no -O2"
    )
    options = parser.parse_args()
    ranks, wrong, runs = [], 0, []
    with tempfile.TemporaryDirectory() as name:
        for factor, file, number in faults(options, Path(name)):
            folder = shutil.copytree(options.project, Path(name, "planted"))
            (folder / file).write_text(edited(folder / file, number, factor), "latin-1")
            started = time.monotonic()
            causes = causes_of(folder, c.FAULTS[factor][0], options)
            shutil.rmtree(folder)
            lines = list(
                dict.fromkeys((p["file"], p["line"]) for e in causes for p in e["locations"])
            )
            ranks.append(lines.index((file, number)) + 1 if (file, number) in lines else 0)
            wrong += any(line != (file, number) for line in lines)
            told = " ".join(each["evidence"] for each in causes)
            runs += map(int, re.findall(r"took (\d+) run", told)[:1])
            named = ", ".join(f"{each['factor']} ({each['confidence']})" for each in causes)
            result = f"{runs[-1]} runs" if ranks[-1] == 1 else f"MISSED: {lines} {told}"
            seconds = time.monotonic() - started
            print(f"{factor} at {file}:{number}: {named}; {seconds:.0f} s; {result}", flush=True)
            if len(ranks) == options.faults:
                break
    print(
        f"{len(ranks)} faults: {ranks.count(1)} first, {sum(0 < r <= 3 for r in ranks)} among "
        f"three, {wrong} with a wrong line; a median of {statistics.median(runs or [0])} runs"
    )


if __name__ == "__main__":
    main()
