"""Times graph comparison beside a bare scan, networkx's VF2 and igraph's BLISS.

    python benchmarks/graph_compare.py [--nodes 100000] [--rounds 2]

Times are processor seconds: the best of interleaved rounds. Commands are timed whole, from the
interpreter's start, with Python's bytecode cached.
"""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import graph_peers
from graph_workloads import SHAPES, change_one, swap_one, text

PEER_LIMIT = 15
VARIANTS = {
    "matching": (lambda program: program, ("renamed", "reordered")),
    "one changed": (change_one, ("different",)),
    "one commuted": (swap_one, ("commuted",)),
}


@dataclass(order=True)
class Run:
    seconds: float
    megabytes: float
    answer: str


def run(command, limit=600):
    """A run that passes the limit takes infinitely long."""

    def restrict():
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=restrict) as child:
        words = child.stdout.read().replace(":", " ").split()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = float("inf") if os.WIFSIGNALED(status) else usage.ru_utime + usage.ru_stime
    return Run(seconds, usage.ru_maxrss / 1024, words[0] if words else "")


def diff(*files):
    return run([sys.executable, "-c", "from isoarch.cli import main; main()", "diff", *files])


def peer(name, files, limit=600):
    return run([sys.executable, graph_peers.__file__, name, *files], limit)


def shown(seconds):
    return f"over {PEER_LIMIT}" if seconds == float("inf") else f"{seconds:.2f}"


def write_pair(files, shape, variant, nodes):
    files[0].write_text(text(SHAPES[shape](nodes)))
    files[1].write_text(text(VARIANTS[variant][0](SHAPES[shape](nodes)), seed=7))


def pair(folder, shape, variant, nodes):
    # In a process of its own, since a child starts with its parent's peak memory.
    files = [folder / f"{nodes}.{side}.txt" for side in "ab"]
    writer = get_context("fork").Process(target=write_pair, args=(files, shape, variant, nodes))
    writer.start()
    writer.join()
    return files


def commands(folder, nodes, rounds):
    print(f"| {nodes:,} nodes | Pair | `isoarch diff` | Bare | Ratio | MB | Growth | BLISS |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for shape in SHAPES:
        for variant, (_, verdicts) in VARIANTS.items():
            large, small = (pair(folder, shape, variant, size) for size in (nodes, nodes // 10))
            runs = [(diff(*large), peer("bare", large), diff(*small)) for _ in range(rounds)]
            ours, bare, tenth = map(min, zip(*runs, strict=True))
            assert ours.answer in verdicts, ours
            assert bare.answer == str(variant == "matching"), bare
            bliss = shown(peer("bliss", large, PEER_LIMIT).seconds) if variant == "matching" else ""
            print(
                f"| {shape} | {variant} | {ours.seconds:.2f} | {bare.seconds:.2f} "
                f"| {ours.seconds / bare.seconds:.1f}× | {ours.megabytes:.0f} "
                f"| {ours.seconds / tenth.seconds:.1f}× | {bliss} |",
                flush=True,
            )


def timed(contender, *arguments):
    def stop(number, frame):
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, PEER_LIMIT)
    start = time.thread_time()
    try:
        assert contender(*arguments)
        return time.thread_time() - start
    except TimeoutError:
        return float("inf")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def in_process(rounds):
    import isoarch

    def ours(a, b):
        return isoarch.compare(a, b).verdict == "reordered"

    print("\n| 1,000-node LSTM, from text | `isoarch.compare` | BLISS | VF2 | VF2 / isoarch |")
    print("|---|--:|--:|--:|--:|")
    # An attribute that tells the steps apart spares VF2 all backtracking.
    for name, labelled in (("step as an attribute", True), ("step as an operand", False)):
        program = SHAPES["recurrent"](1000, labelled=labelled)
        texts = text(program), text(program, seed=7)
        times = {ours: [], graph_peers.bliss: [], graph_peers.vf2: []}
        for _ in range(rounds + 1 if labelled else 1):
            for contender, seen in times.items():
                repeats = 1 if contender is graph_peers.vf2 else 5
                seen += [timed(contender, *texts) for _ in range(repeats)]
        mine, bliss, vf2 = map(min, times.values())
        over = "over " if vf2 > PEER_LIMIT else ""
        print(
            f"| {name} | {mine:.3f} | {bliss:.3f} | {shown(vf2)} "
            f"| {over}{min(vf2, PEER_LIMIT) / mine:.0f}× |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
        commands(Path(folder), options.nodes, options.rounds)
    in_process(options.rounds)


if __name__ == "__main__":
    main()
