"""Errors that the user can mend. One raised while tracing starts with the user's file and line."""

from __future__ import annotations


class KernelError(Exception):
    """The base of all the engine's errors."""


class ShapeError(KernelError, ValueError):
    """An operand, axis or size that does not fit the operation."""


class DTypeError(KernelError, TypeError):
    """An element type that the operation does not take."""


class TraceError(KernelError, TypeError):
    """Something that a graph can't hold, such as a branch on a traced value."""


class DispatchError(KernelError):
    """A bad registration, or an operation that a device can't run."""


class CompileError(KernelError, RuntimeError):
    """The compiler is missing, or it failed."""


class DeviceError(KernelError, RuntimeError):
    """The device is unknown or unavailable, or its driver reported a fault."""


class BoundsError(KernelError, IndexError, RuntimeError):
    """An array holds an index, or another value, that is out of range."""


class UnsupportedError(KernelError, NotImplementedError):
    """An operator, dtype or device of PyTorch's that the engine does not have."""


class FormatError(KernelError, ValueError):
    """A saved program that is damaged, or from a newer release."""
