"""Unmodified PyTorch models, with the same bits on every machine. It needs PyTorch 2.9 or later."""

from isoarch_kernels.torch.exporting import export
from isoarch_kernels.torch.mode import same_bits

__all__ = ["export", "same_bits"]
