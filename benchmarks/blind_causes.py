"""How often the right cause is named, on programs written without sight of the detectors.

python benchmarks/blind_causes.py [--keep FOLDER] [between_runs between_targets]
"""

import json
import shutil
import subprocess
import tempfile
import tomllib
from argparse import ArgumentParser
from pathlib import Path

from harness_timing import ISOARCH

CASES = Path(__file__).with_name("blind_cases")
COMMANDS = {
    "between_runs": ("shake",),
    "between_targets": ("run-matrix", "--no-goldens", "--explain"),
}


def results_of(part, scratch):
    folder = shutil.copytree(CASES / part, scratch / part)
    report = scratch / f"{part}.json"
    command = (*ISOARCH, *COMMANDS[part], f"--json={report}")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    output = done.stdout + done.stderr
    report.with_suffix(".log").write_text(output)
    if done.returncode not in (0, 1) or not report.exists():
        raise SystemExit(f"{part}: isoarch ended with {done.returncode}\n{output}")
    return json.loads(report.read_text())["results"]


def score(part, answers, results):
    """Prints a row for each case, and gives (right first, wrongly confirmed) for each."""
    print(f"\n| {part} | Outcome | Expected | Given |\n|---|---|---|---|")
    marks = []
    for test, answer in answers.items():
        found = [
            result
            for result in results
            if result["test"].endswith(f"::{test}") and result["target"] == answer["target"]
        ]
        causes = [cause for result in found for cause in result["causes"]]
        right = bool(causes) and causes[0]["factor"] == answer["factor"]
        confirmed = {cause["factor"] for cause in causes if cause["confidence"] == "confirmed"}
        marks.append((right, bool(confirmed - {answer["factor"]})))
        outcome = ", ".join(result["outcome"] for result in found) or "no result"
        given = ", ".join(f"{cause['factor']} ({cause['confidence']})" for cause in causes)
        print(f"| {test} | {outcome} | {answer['factor']} | {given or 'none'} |", flush=True)
    return marks


def summarise(name, marks):
    right, wrong = map(sum, zip(*marks, strict=True))
    print(f"\n{name}: right cause first in {right} of {len(marks)}; a wrong `confirmed` in {wrong}")


def main():
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(COMMANDS)}; all by default")
    parser.add_argument("--keep", type=Path, help="a new folder for the copies and the reports")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(COMMANDS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    answers = tomllib.loads((CASES / "answers.toml").read_text())
    marks = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        for part in options.parts or COMMANDS:
            scored = score(part, answers[part], results_of(part, scratch))
            summarise(part, scored)
            marks += scored
    summarise("In all", marks)


if __name__ == "__main__":
    main()
