"""How well `isoarch shake` does on the programs in tests/harness/causes/between_runs/cases.

python benchmarks/shake_detection.py [PART...] [--seeds N] [--first S]

detection  For each seed, the shake's own sessions, until every case has been found.
alignment  The same for the C and C++ cases of alignment alone, which is quick.
alarms     For each seed, one of its sessions, on steady numpy, PyTorch and engine programs.
causes     For each seed, a whole shake of one case of each kind, and then each replay.
peers      What plain repetition finds of the orders that follow addresses.

A part that is interrupted gives the figures of the seeds that it finished.
"""

import argparse
import contextlib
import json
import os
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness_timing import ISOARCH, REPOSITORY

from isoarch.causes.between_runs import schedule
from isoarch.causes.between_runs.survey import survey
from isoarch.causes.changes import Comparer, subjects_of
from isoarch.matrix.workflow import Matrix
from isoarch.project import Project
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import load_profile
from isoarch.work import Request

CASES = REPOSITORY / "tests/harness/causes/between_runs/cases"
TABLES = runpy.run_path(str(CASES / "expected.py"))
COMMON, DEEPER = TABLES["COMMON"], TABLES["DEEPER"]
ORDERS = ["test_cpp[ordered]", "test_cpp[unordered]", "test_objects", "test_strings"]
ONE_OF_EACH = [
    *("test_cpp[ordered]", "test_id_as_a_key", "test_c[small-buffer]", "test_c[stack]"),
    *("test_c[arrival]", "test_strings", "test_glob", "test_chunks", "test_digits", "test_random"),
    *("test_year", "test_file", "test_time_zone", "test_strxfrm"),
]
FRAMEWORKS = """
import numpy as np, torch
import isoarch_kernels as ik

X = np.random.default_rng(0).standard_normal((24, 40)).astype(np.float32)

def test_numpy(golden):
    golden.array(X @ X.T)
    golden.array(np.linalg.solve(X[:, :24].astype(float), X[:, 24]))
    golden.array(np.fft.rfft(np.tanh(X)).real.var(axis=0))

def test_pytorch(golden):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(40, 32), torch.nn.LayerNorm(32), torch.nn.GELU())
    out = net(torch.tensor(X)).softmax(-1)
    out.square().sum().backward()
    golden.array(out.detach())
    golden.array(net[0].weight.grad)

def test_engine(golden):
    golden.array(ik.jit(ik.grad(lambda x: ik.sum(ik.tanh(x) * ik.exp(x))))(X))
"""


def node(case):
    file = "deeper_unstable.py" if case in DEEPER else "cases_unstable.py"
    return f"{'cases_history.py' if COMMON.get(case) == 'history' else file}::{case}"


def seeds_while_allowed(seeds, work):
    """How many seeds were finished."""
    done = 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        for seed in seeds:
            work(seed)
            done += 1
            print(f"{done} of {len(seeds)}", end="\r", file=sys.stderr)
    return done


@contextlib.contextmanager
def sessions_of(root, tests):
    """Gives each seed's sessions, and a function that runs one and names the cases that changed."""
    project = Project(root)
    matrix = Matrix(project, [load_profile(project, host_machine())], Request(tuple(tests)))
    control = {run.test: run for run in matrix.record()[0].runs}
    if failed := [run for run in control.values() if not run.values]:
        sys.exit(f"{failed[0].test}: {failed[0].message}")
    subjects = [subject for run in control.values() for subject in subjects_of(run)]
    recorder, comparer = matrix.recorders[host_machine()], Comparer(matrix.judge, "identical")

    def changed(trial):
        seen = survey(recorder, comparer, control, subjects, [trial]).seen
        return {subject.test.partition("::")[2] for subject in seen}

    yield (lambda seed: schedule.plan(list(control), None, seed, alone=10)), changed, control


def detection(root, seeds, cases=(*ORDERS, *DEEPER), steady=("deeper_steady.py",)):
    found, sessions = Counter(), []
    with sessions_of(root, [*map(node, cases), *steady]) as (plan, changed, control):

        def work(seed):
            seen = set()
            for trial in plan(seed):
                if not seen >= {*cases}:
                    seen |= changed(trial)
                    sessions.append(trial)
            found.update(seen)
            if seen != {*cases}:
                print(f"seed {seed}: {seen ^ {*cases}}", file=sys.stderr)

        done = seeds_while_allowed(seeds, work)
    print(f"| Case | Cause | Found, of {done} |\n|---|---|--:|")
    for case in cases:
        print(f"| {case} | {(COMMON | DEEPER)[case]} | {found.pop(case, 0)} |")
    steady = len(control) - len(cases)
    print(f"\nFalse alarms of {steady} steady tests in {len(sessions)} sessions: {dict(found)}")


def alignment(root, seeds):
    cases = [case for case in DEEPER if DEEPER[case] == "alignment" and "[" in case]
    detection(root, seeds, cases, ())


def alarms(root, seeds):
    (root / "frameworks.py").write_text(FRAMEWORKS)
    found = Counter()
    with sessions_of(root, ["frameworks.py"]) as (plan, changed, _):
        work = lambda seed: found.update(changed(plan(seed)[seed % schedule.SESSIONS]))  # noqa: E731
        done = seeds_while_allowed(seeds, work)
    print(f"False alarms of numpy, PyTorch and the engine in {done} sessions: {dict(found)}")


def results(root, *arguments):
    done = subprocess.run([*ISOARCH, *arguments, "--json=-"], cwd=root, capture_output=True)
    return json.loads(done.stdout)["results"]


def causes(root, seeds):
    counts = Counter()

    def work(seed):
        found = []
        tests = [*map(node, ONE_OF_EACH), "cases_import.py"]
        for result in results(root, "shake", f"--seed={seed}", *tests):
            case = result["test"].partition("::")[2]
            named = [(cause["factor"], cause["confidence"]) for cause in result["causes"]]
            right = ((COMMON | DEEPER).get(case), "confirmed")
            found += [(case, "right")] * (named == [right])
            found += [(case, "wrong") for each in named if each[1] == "confirmed" and each != right]
            for cause in result["causes"][:1]:
                again = results(root, *shlex.split(cause["replay"])[1:])
                found += [(case, "replay")] * any(r["outcome"] == "unstable" for r in again)
        counts.update(found)
        if missed := {(case, what) for case in ONE_OF_EACH for what in ("right", "replay")} ^ {
            *found
        }:
            print(f"seed {seed}: {missed}", file=sys.stderr)

    done = seeds_while_allowed(seeds, work)
    print(f"| Of {done} seeds | Cause | Right | Wrongly confirmed | Replay reproduces |")
    print("|---|---|--:|--:|--:|")
    for case in ONE_OF_EACH:
        figures = " | ".join(str(counts[case, what]) for what in ("right", "wrong", "replay"))
        print(f"| {case} | {(COMMON | DEEPER)[case]} | {figures} |")


def peers(root, seeds):
    subprocess.run(["c++", "programs.cpp", "-o", "program"], cwd=root, check=True)
    trials = len(seeds)
    for case in ("ordered", "unordered"):
        script = f"for i in $(seq 100); do ./program {case}; echo; done"
        runs = (subprocess.check_output(script, shell=True, cwd=root) for _ in range(trials))
        found = sum(len(set(lines.splitlines())) > 1 for lines in runs)
        print(f"100 fresh processes find test_cpp[{case}] in {found} of {trials} trials")


def main():
    parts = {part.__name__: part for part in (detection, alignment, alarms, causes, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, help="by default 100, or 20 for the causes")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CASES_BUILD"] = folder
        root = Path(shutil.copytree(CASES, Path(folder, "project")))
        for name in options.parts or parts:
            count = options.seeds or (20 if name == "causes" else 100)
            parts[name](root, range(options.first, options.first + count))


if __name__ == "__main__":
    main()
