"""Recorded assertions made by hand, in a project whose source has their lines."""

import hashlib

import numpy as np

from isoarch.record.assertions import END_OF_CALL, line_of
from isoarch.record.tolerances import Gauge, Tolerance
from isoarch.record.values import Check, Leaf, Value


def assertion(line, actual, desired=None, *, rtol=0.0, atol=0.0, margin=None, **fields):
    """As `assert_allclose` on that line of test_a.py. With no tolerance, it is exact."""
    arrays = {"actual": actual} | ({} if desired is None else {"desired": desired})
    arrays = {role: np.asarray(array) for role, array in arrays.items()}
    parts = [
        line_of(Leaf(role, array.dtype.name, array.shape, array.itemsize)) + array.tobytes()
        for role, array in arrays.items()
    ]
    data, gauge = b"".join(parts) + END_OF_CALL, None
    if rtol or atol:
        a, d = (np.asarray(each, complex) for each in (actual, desired))
        with np.errstate(all="ignore"):
            used = float(np.nanmax([0, *np.ravel(abs(a - d) / (atol + rtol * abs(d)))]))
        gauge = Gauge(used, (), ((1, (Tolerance(rtol, atol),)),))
    name = line if isinstance(line, str) else f"test_a.py:{line}"
    check = Check(gauge=gauge, margin=margin, short_words=fields.pop("short_words", False))
    digest = hashlib.sha256(data).hexdigest()
    return Value(name, "assertion", check, sha256=digest, data=data, **fields)
