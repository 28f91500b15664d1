"""Faults between targets. Each line to be named ends with the name of its function."""

import hashlib
import struct
import sys

import numpy as np


def harmless():
    scratch = np.exp(np.linspace(0, 1, 50)).tobytes()
    return len(scratch) + len(sys.byteorder) // 10


def cast():
    column = np.array([0.0, np.nan, 2.0])
    labels = column.astype(np.int64)  # cast
    return np.bincount(labels[labels >= 0]).tolist()


def cast_of_a_made_nan():
    column = np.array([0.0, 0.0, 2.0]) / np.array([1.0, 0.0, 1.0])
    labels = column.astype(np.int64)  # cast_of_a_made_nan
    return np.bincount(labels[labels >= 0]).tolist()


def stored():
    labels = np.zeros(3, np.int32)
    with np.errstate(invalid="ignore"):
        labels[:] = np.array([0.0, np.nan, 2.0])  # stored
    return labels.tolist()


def nan_made():
    big = float("inf")
    gap = big - big  # nan_made
    return struct.pack("<d", gap).hex()


def raw():
    table = np.arange(4, dtype=np.int32) * 3
    return table.tobytes().hex()  # raw


def summed():
    table = np.arange(4, dtype=np.int32)
    digest = hashlib.sha256(table)  # summed
    return digest.hexdigest()


def wide():
    third = np.longdouble(1) / 3  # wide
    return float(third - np.longdouble(1 / 3))


def narrow():
    sizes = np.array([70_000, 80_000])  # narrow
    return int(sizes[0] * sizes[1])


if __name__ == "__main__":
    print(harmless(), globals()[sys.argv[1]](), harmless())
