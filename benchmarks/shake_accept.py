"""What the first `--accept` of a real model costs, against one run of it. Needs transformers.

python benchmarks/shake_accept.py [--python OTHER/bin/python ...]

Each `--python` is another installation of isoarch, to measure beside this one.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

from harness_timing import Command, new_project

from isoarch.targets.arches import host_machine

TEST = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"

def test_logits(golden):
    tokens = AutoTokenizer.from_pretrained(NAME)("The same bits on every", return_tensors="pt")
    with torch.no_grad():
        golden.array(AutoModelForCausalLM.from_pretrained(NAME).eval()(**tokens).logits[0, -1])
"""


def cpu_seconds(python, root, *arguments):
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = (python, "-m", "isoarch", "run-matrix", f"--arch={host_machine()}", *arguments)
    Command(words, root).run()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append", default=[])
    print("| isoarch of | First accept, CPU | One run, CPU | Ratio |\n|---|--:|--:|--:|")
    for python in [*parser.parse_args().python, sys.executable]:
        with tempfile.TemporaryDirectory() as folder:
            root = new_project(Path(folder, "project"), TEST)
            # This downloads the model and writes the bytecode.
            Command(
                (python, "-c", f"{TEST}\nAutoModelForCausalLM.from_pretrained(NAME)"), root
            ).run()
            accept, run = cpu_seconds(python, root, "--accept"), cpu_seconds(python, root)
        print(f"| {python} | {accept:.0f} s | {run:.1f} s | {accept / run:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
