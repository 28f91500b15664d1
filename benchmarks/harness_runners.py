"""What a test runner's suite costs under --run, against that runner under the same emulator.

python benchmarks/harness_runners.py [--rounds 3] [long_tests short_tests]
"""

import os
import resource
import time

from harness_timing import ISOARCH, Command, part_parser, run_parts

from isoarch.project import find_project
from isoarch.runners import table as runners
from isoarch.targets.profile import load_profile
from isoarch.targets.target import no_progress

CORES = len(os.sched_getaffinity(0))
PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    unsigned x = atoi(words[1]);
    for (long i = atol(words[2]); i > 0; i--) x = (x ^ x >> 7) * 1664525 + 1013904223;
    printf("%u\\n", x);
}
"""
PROJECT = """\
cmake_minimum_required(VERSION 3.21)
project(p C)
add_executable(p p.c)
enable_testing()
foreach(n RANGE 1 {tests})
  add_test(NAME t${{n}} COMMAND p ${{n}} {steps})
endforeach()
"""
BUILDS = ("cmake -B b", "cmake --build b")


def cost(command):
    """Wall and CPU seconds."""

    def now():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), used.ru_utime + used.ru_stime

    before = now()
    command.run()
    return [b - a for a, b in zip(before, now(), strict=True)]


def compare(scratch, rounds, tests, steps):
    (folder := scratch / "project").mkdir()
    (folder / "p.c").write_text(PROGRAM)
    (folder / "CMakeLists.txt").write_text(PROJECT.format(tests=tests, steps=steps))
    project = find_project(folder)
    profile = load_profile(project, "ppc64le")
    target = runners.prepare(project, profile, runners.choose(profile), no_progress)
    settings = {
        "SYSTEM_NAME": "Linux",
        "C_COMPILER": target.inherited["CC"],
        "CROSSCOMPILING_EMULATOR": ";".join(target.facts.loader),
    }
    defined = (f"-DCMAKE_{name}={value}" for name, value in settings.items())
    Command(("cmake", "-S", folder, "-B", "bare", *defined), scratch).run()
    Command(("cmake", "--build", "bare"), scratch).run()
    ours = Command(
        (
            *(*ISOARCH, "run-matrix", "--arch=ppc64le", "--no-repeat", "--record", scratch / "rec"),
            *(*(f"--build={build}" for build in BUILDS), "--run=ctest --test-dir b"),
        ),
        folder,
    )
    bare = [Command(("ctest", "--test-dir", "bare", f"-j{n}"), scratch) for n in (1, CORES)]
    first = cost(ours)
    costs = [[cost(command) for command in (ours, *bare)] for _ in range(rounds)]
    warm, *peers = ([*map(min, zip(*each, strict=True))] for each in zip(*costs, strict=True))
    print(f"{tests} tests, as wall and CPU time:")
    print(f"  first run, with its build  {first[0]:6.2f} s {first[1]:6.2f} s")
    print(f"  second run                 {warm[0]:6.2f} s {warm[1]:6.2f} s")
    for n, (wall, cpu) in zip((1, CORES), peers, strict=True):
        ratios = f"{warm[0] / wall:.2f}×, {warm[1] / cpu:.2f}×"
        print(f"  bare ctest -j{n:<13} {wall:6.2f} s {cpu:6.2f} s  isoarch: {ratios}", flush=True)


def long_tests(scratch, rounds):
    compare(scratch, rounds, 40, 50_000_000)


def short_tests(scratch, rounds):
    compare(scratch, rounds, 300, 1)


if __name__ == "__main__":
    PARTS = (long_tests, short_tests)
    run_parts(PARTS, part_parser(__doc__, PARTS, 3).parse_args())
