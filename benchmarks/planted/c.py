"""Faults to plant in C. Each wraps the right side of an assignment of an integer, on its own line.

On x86_64, in a run with nothing varied, each leaves the value as it is. Elsewhere it adds one.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

# By factor: the target that differs, or None between runs, and an expression that is 0 or 1.
FAULTS = {
    "char-sign": ("ppc64le", "({ char c_ = v_ | 0x80; (c_ + 128) / 256; })"),
    "fma": (
        "aarch64",
        "({ volatile double e_ = 0x1p-30; double a_ = 1 + e_, b_ = 1 - e_; a_ * b_ - 1 != 0; })",
    ),
    "word-size": ("i686", "(((unsigned long)((v_ & 255) + 1) << 16 << 16) == 0)"),
    "byte-order": (
        "s390x",
        "({ unsigned short h_ = (v_ & 0x7e) | 1; unsigned char b_[2];"
        " __builtin_memcpy(b_, &h_, 2); b_[1] & 1; })",
    ),
    "float-to-int": ("aarch64", "({ volatile double big_ = 1e10; (int)(big_ + (v_ & 7)) > 0; })"),
    "nan-bits": (
        "ppc64le",
        "({ volatile double zero_ = 0; double n_ = zero_ / zero_; !__builtin_signbit(n_); })",
    ),
    "undefined-behaviour": (
        "ppc64le",
        "({ volatile unsigned n_ = 32, r_ = 1u << (n_ + (v_ & 1)); r_ == 0; })",
    ),
    "long-double": (
        "aarch64",
        "({ volatile long double tiny_ = 0x1p-80L; long double s_ = 1 + tiny_; s_ != 1; })",
    ),
    "excess-precision": (
        "i686",
        "({ volatile double one_ = 1, tiny_ = 0x1p-60; one_ + tiny_ - one_ != 0; })",
    ),
    "address-order": (
        None,
        "({ static char *p_, *q_; if (!p_) p_ = __builtin_malloc(24), q_ = __builtin_malloc(24);"
        " (unsigned long)p_ > (unsigned long)q_; })",
    ),
    "uninitialised": (
        None,
        "({ static unsigned char *volatile p_; if (!p_) p_ = __builtin_malloc(200000);"
        " p_[100000] != 0; })",
    ),
}
_ASSIGNMENT = re.compile(r"^(\s*[\w.>\[\]-]+ [-+|^]?= )([^;{}\"=,]+);(\s*)$")


def candidates(project: Path, build: str, run: str) -> list[tuple[str, int]]:
    """The assignments that the command executes. The build must honour $CC."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(project, Path(folder, "p"))
        env = os.environ | {"CC": "cc --coverage"}
        for command in (build, run):
            subprocess.run(shlex.split(command), cwd=copy, env=env, check=True, capture_output=True)
        counts = subprocess.check_output(["gcov", "-t", *copy.rglob("*.gcda")], cwd=copy, text=True)
    found, file = set(), ""
    for count, number, text in re.findall(r"^ *([^:\s]+): *(\d+):(.*)$", counts, re.MULTILINE):
        if text.startswith("Source:"):
            file = os.path.normpath(text.removeprefix("Source:"))
        elif count[0].isdigit() and _ASSIGNMENT.match(text) and file.endswith(".c"):
            found.add((file, int(number)))
    return sorted(found)


def planted(line: str, factor: str | None) -> str:
    """With no factor, the line as it would act where the fault shows."""
    extra = FAULTS[factor][1] if factor else "1"
    return _ASSIGNMENT.sub(
        lambda m: f"{m[1]}({{ __auto_type v_ = ({m[2]}) | 0; v_ + {extra}; }});{m[3]}", line
    )
