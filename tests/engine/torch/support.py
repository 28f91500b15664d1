import hashlib
import os
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

from ..support import ROOT

LAUNCHER = ("-m", "isoarch_kernels.torch")
SCRIPTS = Path(__file__).with_name("scripts")
# At the least, PyTorch, the engine, numpy and the C library all do without AVX and fma.
LEVELS = {
    "best": {},
    "least": {
        "ATEN_CPU_CAPABILITY": "default",
        "ISOARCH_KERNELS_CPU": "baseline",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX512F",
    },
}


def environment(**settings):
    """For a child that imports from the tests."""
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"} | settings


def digest(*values):
    """Of tensors and numpy arrays alike."""
    found = hashlib.sha256()
    for x in pytree.tree_leaves(values):
        x = torch.as_tensor(x).detach().cpu().contiguous()
        found.update(f"{x.dtype} {tuple(x.shape)}".encode())
        found.update(x.reshape(-1).view(torch.uint8).numpy().tobytes())
    return found.hexdigest()[:16]


def compiled(model, **options):
    torch.compiler.reset()
    return torch.compile(model, backend="isoarch", **options)


def run(*args, cwd=None, **settings):
    """Python, with these arguments."""
    options = {"env": environment(**settings), "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *args], cwd=cwd, timeout=1500, **options)


def output_of(*args, **settings):
    ran = run(*args, **settings)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout
