"""The table of commands, with what `--help` says of each beside its options."""

from __future__ import annotations

from collections.abc import Sequence

COMMANDS = {
    "run-matrix": (
        "Run tests or a command on each target, and compare.",
        (
            "run-matrix --asserts --explain",
            "run-matrix --build make --run './tool model.txt'",
            "run-matrix --no-goldens --arch x86_64 --arch ppc64le",
            "run-matrix --accept",
        ),
    ),
    "shake": (
        "Find what changes between runs, and why.",
        ("shake --asserts", "shake --run 'clang -O2 -S -emit-llvm a.c -o a.ll' --output a.ll"),
    ),
    "diff": (
        "Compare two dumps, folders, goldens or arrays.",
        ("diff before.mlir after.mlir", "diff a.npy b.npy --ulp 2"),
    ),
    "judge": (
        "Judge recordings that were made elsewhere.",
        ("judge recordings", "judge recordings --accept"),
    ),
    "review": ("Accept or skip each difference in turn.", ("review", "review recordings")),
    "canon": ("Print a graph's canonical text or its hash.", ("canon model.onnx --hash",)),
    "targets": ("List the targets, and whether each can run here.", ("targets",)),
    "prepare": ("Provision targets ahead of a run.", ("prepare ppc64le s390x",)),
    "cache": ("Show or clear what is kept on disk.", ("cache", "cache kernels --clear")),
    "init": ("Add settings and a CI job that suit the project.", ("init",)),
    "import-expect": ("Turn .expect files into goldens.", ("import-expect test/expect",)),
}
FIRST_STEPS = (
    "run-matrix --asserts --explain",
    "run-matrix --build make --run './tool model.txt'",
    "shake --run './tool model.txt'",
    "diff before.mlir after.mlir",
)
JUDGING = ("run-matrix", "shake", "diff", "judge")
READING = ("diff", "canon")
_EXIT_CODES = (
    "0  all that had to run ran, and matched",
    "1  a difference, a new or unstable value, or a test that failed",
    "2  bad usage, or a file that can't be read",
    "3  a required target could not run, or judged no value",
)


def epilog(examples: Sequence[str], *, exit_codes: bool) -> str:
    parts = [("Examples:", [f"isoarch {example}" for example in examples])]
    parts += [("Exit codes:", list(_EXIT_CODES))] if exit_codes else []
    # After a line with a backspace, click leaves the paragraph's lines as they are.
    return "\n\n".join("\n  ".join([f"\b\n{title}", *lines]) for title, lines in parts)
