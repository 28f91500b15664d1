"""The memory, disk and time that naming a line takes, in a run that computes 10⁹ values.

    python benchmarks/long_run_lines.py

One byte, nine tenths of the way through, has its top bit set. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = """\
#include <stdio.h>
int main(int argc, char **argv) {
    unsigned state = argc, total = 0;
    for (unsigned i = 0; i < 200000000; i++) {
        state = state * 1664525u + 1013904223u;
        char byte = i == 180000000 ? 0x90 : state >> 25;
        total = total * 31 + byte;
    }
    printf("%u\\n", total);
}
"""
"""Each turn computes the state, two tests, the byte, the total and the counter."""


def disk(folder: Path) -> int:
    done = subprocess.run(["du", "-sk", folder], capture_output=True, text=True)
    return 1024 * int(done.stdout.split()[0])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        project, scratch = Path(name, "project"), Path(name, "tmp")
        project.mkdir()
        scratch.mkdir()
        (project / "long.c").write_text(PROGRAM)
        words = ["run-matrix", "--arch=x86_64", "--arch=ppc64le", "--explain", "--budget=1200"]
        words += ["--build=cc -O2 long.c -o long", "--run=./long", f"--json={name}/report.json"]
        started, most = time.monotonic(), 0
        child = subprocess.Popen(
            [sys.executable, "-m", "isoarch", *words],
            cwd=project,
            env=os.environ | {"TMPDIR": str(scratch)},
            stdout=subprocess.DEVNULL,
        )
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            most = max(most, disk(scratch))
            time.sleep(0.5)
        results = json.loads(Path(name, "report.json").read_text())["results"]
    for cause in (cause for result in results for cause in result["causes"]):
        print([place["line"] for place in cause["locations"]], cause["evidence"])
    print(
        f"{time.monotonic() - started:.0f} s; the largest process took "
        f"{ended[2].ru_maxrss / 1024:.0f} MiB, and the disk held at most {most / 2**20:.0f} MiB"
    )


if __name__ == "__main__":
    main()
