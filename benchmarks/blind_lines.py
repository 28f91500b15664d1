"""How often the right line is named, on programs written without sight of the detectors.

python benchmarks/blind_lines.py [--keep FOLDER] [--budget SECONDS] [NAME ...]

A program's rank is that of its worst-placed fault, each within the cause that places it best.
A wrong line is one that leads a cause's locations, and belongs to none of the faults.
"""

import json
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path

from harness_timing import ISOARCH

CASES = Path(__file__).with_name("blind_lines")


@dataclass
class Mark:
    rank: int | None
    wrong: list[str]
    runs: int | None


def results_of(name, answer, scratch, budget):
    folder = shutil.copytree(CASES / name, scratch / name)
    report = scratch / f"{name}.json"
    if "prepare" in answer:
        command = (sys.executable, *shlex.split(answer["prepare"]))
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    arguments = shlex.split(answer["arguments"])
    command = (*ISOARCH, *arguments, f"--budget={budget}", f"--json={report}")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    output = done.stdout + done.stderr
    report.with_suffix(".log").write_text(output)
    if done.returncode != 1 or not report.exists():
        print(f"{name}: isoarch ended with {done.returncode}\n{output}", file=sys.stderr)
        return []
    return json.loads(report.read_text())["results"]


def places(cause):
    return [f"{place['file']}:{place['line']}" for place in cause.get("locations", ())]


def score(answer, causes):
    faults = [{f"{fault['file']}:{line}" for line in fault["lines"]} for fault in answer["faults"]]
    named = [places(cause) for cause in causes]
    ranked = [pair for lines in named for pair in enumerate(lines, 1)]
    ranks = [min((n for n, line in ranked if line in fault), default=None) for fault in faults]
    wrong = {lines[0] for lines in named if lines} - set().union(*faults)
    evidence = " ".join({cause["evidence"] for cause in causes})
    runs = [int(count) for count in re.findall(r"took (\d+) run", evidence)]
    return Mark(None if None in ranks else max(ranks), sorted(wrong), sum(runs) or None)


def summarise(marks):
    first = sum(mark.rank == 1 for mark in marks)
    among = sum(mark.rank is not None for mark in marks)
    wrong = sum(bool(mark.wrong) for mark in marks)
    print(f"\nOf {len(marks)}: right line first in {first}, named in {among}; wrong in {wrong}")
    if runs := [mark.runs for mark in marks if mark.runs is not None]:
        print(f"Median runs: {statistics.median(runs):g}, of the {len(runs)} that report them")


def main():
    answers = tomllib.loads((CASES / "answers.toml").read_text())
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"folders of {CASES.name}; all by default")
    parser.add_argument("--keep", type=Path, help="a new folder for the copies and the reports")
    parser.add_argument("--budget", type=float, default=300, help="isoarch's, for each program")
    options = parser.parse_args()
    if unknown := set(options.names) - set(answers):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    marks = []
    print("| Program | Rank | Wrong line | Seconds | Runs | Given |\n|---|--:|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        for name in options.names or answers:
            started = time.monotonic()
            results = results_of(name, answers[name], scratch, options.budget)
            seconds = time.monotonic() - started
            causes = [cause for result in results for cause in result["causes"]]
            mark = score(answers[name], causes)
            marks.append(mark)
            given = "; ".join(
                " ".join((cause["factor"], f"({cause['confidence']})", *places(cause)))
                for cause in causes
            )
            cells = (name, mark.rank, " ".join(mark.wrong), f"{seconds:.0f}", mark.runs, given)
            print("|", " | ".join(str(cell or "-") for cell in cells), "|", flush=True)
    summarise(marks)


if __name__ == "__main__":
    main()
