"""Does Triton compile a kernel to the same IR on every run? It needs no GPU.

pip install triton
isoarch shake
"""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(source, result, columns, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(source + offsets, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(result + offsets, powers / tl.sum(powers, axis=0), mask=inside)


def test_softmax(golden, tmp_path, monkeypatch):
    # A cached kernel would be the same every time, whatever the compiler does.
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    signature = {"source": "*fp32", "result": "*fp32", "columns": "i32", "BLOCK": "constexpr"}
    source = ASTSource(softmax, signature, {"BLOCK": 256})
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    for stage in ("ttir", "ttgir", "llir"):
        golden.graph(kernel.asm[stage], name=stage)
