import numpy as np


def normalise(rows):
    low = rows.min(axis=1, keepdims=True)
    span = rows.max(axis=1, keepdims=True) - low
    with np.errstate(invalid="ignore"):
        return (rows - low) / span


def shades(rows, levels=8):
    scaled = normalise(rows) * (levels - 1)
    with np.errstate(invalid="ignore"):
        index = scaled.astype(np.int32)
    return index[index >= 0]


def darkest_share(rows):
    counts = np.bincount(shades(rows))
    return float(counts[0] / counts.sum())
