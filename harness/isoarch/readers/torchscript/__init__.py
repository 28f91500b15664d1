"""TorchScript's printed graphs, from 2018's syntax to today's."""

from isoarch.ir import Dialect
from isoarch.readers.aten import is_mutable
from isoarch.readers.source import HASH_REMARKS, Format
from isoarch.readers.torchscript.meaning import meaning
from isoarch.readers.torchscript.reader import find, read

FORMAT = Format(Dialect("torchscript", meaning, is_mutable), find, read, remarks=HASH_REMARKS)
