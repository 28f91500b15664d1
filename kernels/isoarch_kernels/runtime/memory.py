"""Where a plan's constants and temporary buffers lie."""

from __future__ import annotations

from dataclasses import dataclass

from isoarch_kernels.plan import Buffer, Plan

ALIGNMENT = 256


@dataclass(frozen=True)
class Layout:
    """Offsets into the constants, or else into the workspace."""

    offsets: dict[Buffer, int]
    constants: bytes
    workspace_bytes: int


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def lay_out(plan: Plan) -> Layout:
    """A temporary takes the first gap that fits, and frees it after its last step."""
    offsets: dict[Buffer, int] = {}
    constants = bytearray()
    taken: list[tuple[int, int, int]] = []  # start, end and last step
    peak = 0
    for buffer, (first, last) in plan.buffers().items():
        size = _aligned(buffer.nbytes)
        if buffer.constant is not None:
            offsets[buffer] = len(constants)
            constants += buffer.constant.tobytes().ljust(size, b"\0")
            continue
        # Large buffers a power of two apart would compete for the same sets of the cache.
        size += ALIGNMENT * (size >= 4096)
        taken = sorted(span for span in taken if span[2] >= first)
        start = 0
        for other_start, other_end, _ in taken:
            if start + size <= other_start:
                break
            start = other_end
        offsets[buffer] = start
        taken.append((start, start + size, last))
        peak = max(peak, start + size)
    return Layout(offsets, bytes(constants), peak)
