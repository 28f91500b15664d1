"""Times `isoarch diff` on MLIR, LLVM IR and TVMScript, and on a large ONNX model.

    python benchmarks/graph_formats.py [--operations 100000] [--rounds 2] [--only NAME]

Times are processor seconds, as in graph_compare.py.
"""

import argparse
import os
import shutil
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import graph_dumps
from graph_compare import diff, run


def in_child(function, *arguments):
    # A child starts with its parent's peak memory, so the parent makes nothing large.
    writer = get_context("fork").Process(target=function, args=arguments)
    writer.start()
    writer.join()


def write_pair(files, name, operations, changed):
    make = graph_dumps.DUMPS[name]
    files[0].write_text(make(graph_dumps.Plan(operations)))
    files[1].write_text(make(graph_dumps.Plan(operations, shuffled=True, changed=changed)))


def pair(folder, name, operations, changed):
    files = [folder / f"{operations}.{side}.ll" for side in "ab"]
    in_child(write_pair, files, name, operations, changed)
    return files


def dumps(folder, names, operations, rounds):
    newest = sorted(Path("/usr/bin").glob("llvm-diff-[0-9][0-9]"))
    llvm_diff = str(newest[-1]) if newest else shutil.which("llvm-diff")
    print(
        f"| {operations:,} operations | Pair | `isoarch diff` | Bare | Ratio | MB | Growth ", end=""
    )
    print("| Changes | `llvm-diff` |\n|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in names:
        for changed in (False, True):
            large, small = (pair(folder, name, n, changed) for n in (operations, operations // 10))
            scan = [sys.executable, graph_dumps.__file__, *large]
            runs = [(diff(*large), run(scan), diff(*small)) for _ in range(rounds)]
            ours, bare, tenth = map(min, zip(*runs, strict=True))
            assert ours.answer == ("different" if changed else "reordered"), ours
            assert bare.answer == str(not changed), bare
            changes = ""
            if changed:
                diff(*large, "--json", folder / "report.json")
                changes = (folder / "report.json").read_text().count('"a":')
            peer = ""
            if llvm_diff and name.startswith("LLVM"):
                quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", llvm_diff, *large]
                peer = f"{min(run(quiet) for _ in range(rounds)).seconds:.2f}"
            print(
                f"| {name} | {'one changed' if changed else 'matching'} | {ours.seconds:.2f} "
                f"| {bare.seconds:.2f} | {ours.seconds / bare.seconds:.1f}× | {ours.megabytes:.0f} "
                f"| {ours.seconds / tenth.seconds:.1f}× | {changes} | {peer} |",
                flush=True,
            )


def write_models(files, megabytes):
    import numpy as np
    from onnx import helper, numpy_helper

    rng = np.random.default_rng(0)
    arrays = [rng.random((1250, 2000), np.float32) for _ in range(megabytes // 10)]
    nodes = [helper.make_node("Add", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(len(arrays))]
    ends = [[helper.make_tensor_value_info(f"x{n}", 1, [1250, 2000])] for n in (0, len(arrays))]
    for file in files:
        weights = [numpy_helper.from_array(array, f"w{n}") for n, array in enumerate(arrays)]
        model = helper.make_model(helper.make_graph(nodes, "net", *ends, weights))
        file.write_bytes(model.SerializeToString())
        arrays[-1][-1, -1] += 1


def weights(folder):
    files = [folder / "a.onnx", folder / "b.onnx"]
    in_child(write_models, files, 500)
    ours = diff(*files)
    assert ours.answer == "different", ours
    print(f"\nTwo ONNX models of 500 MB: {ours.seconds:.2f} s, {ours.megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", default="", help="a part of a row's name, or ONNX")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
        names = [name for name in graph_dumps.DUMPS if options.only in name]
        dumps(Path(folder), names, options.operations, options.rounds)
        if options.only in "ONNX":
            weights(Path(folder))


if __name__ == "__main__":
    main()
