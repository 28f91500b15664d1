"""Fuzzes the loader of saved programs with atheris.

    python fuzz/fuzz_programs.py WORK_FOLDER tests/engine/samples -max_total_time=60

Each input gets a checksum that matches, so that it reaches the checks behind that one. It must be
refused with a FormatError, or else be a graph that can be printed and planned.
"""

import hashlib
import sys

import atheris

with atheris.instrument_imports(include=["isoarch_kernels"]):
    from isoarch_kernels.api import saving
    from isoarch_kernels.core.shapes import row_major
    from isoarch_kernels.errors import FormatError
    from isoarch_kernels.runtime import devices


def load(data):
    body = data[:-32]
    try:
        graph, _ = saving.parse(body + hashlib.sha256(body).digest())
    except FormatError:
        return
    str(graph)
    devices.plan(graph, [row_major(value.type.shape) for value in graph.inputs], "cpu")


if __name__ == "__main__":
    atheris.Setup(sys.argv, load)
    atheris.Fuzz()
