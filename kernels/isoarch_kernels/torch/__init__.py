"""Unmodified PyTorch models, with the same bits on every machine. It needs PyTorch 2.9 or later."""

# First, since in a child process this import enters the engine, which needs the modules below.
import torch  # noqa: F401

from isoarch_kernels.torch.block import same_bits
from isoarch_kernels.torch.exporting import export

__all__ = ["export", "same_bits"]
