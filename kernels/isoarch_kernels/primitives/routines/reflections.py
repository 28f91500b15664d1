"""The procedures of Householder's reflections. Vectors lie as rows, so matrices come transposed.

A reflection is I - tau v vᵀ. It is kept as in LAPACK: v's first element is 1, and is not stored.
"""

from __future__ import annotations

from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.primitives.routines.elimination import greatest, substitute
from isoarch_kernels.primitives.routines.language import (
    binade,
    copy,
    dot,
    each,
    fill,
    procedure,
    sqrt,
    subtract_product,
)

# This many reflections are applied together.
PANEL = 16
# A sum of squares between these has lost nothing to underflow or overflow.
_LEAST, _MOST = 2.0**-800, 2.0**800


@procedure
def reflector(x: Array) -> float:
    """It gives tau. x becomes its reflection's one element, with LAPACK's sign, and then v."""
    tail = x[1:]
    head, rest, scale, tau = x[0], dot(tail, tail), 1.0, 0.0
    if not (rest > _LEAST and head * head + rest < _MOST):
        scale = binade(x[greatest(x)])
        head = head / scale
        for i in each(range(len(tail))):
            tail[i] = tail[i] / scale
        rest = dot(tail, tail)
    if rest == 0:
        fill(tail[None], 0.0)
    else:
        root = sqrt(head * head + rest)
        length = root if head < 0 or 1 / head < 0 else -root
        tau, divisor = (length - head) / length, head - length
        for i in each(range(len(tail))):
            tail[i] = tail[i] / divisor
        x[0] = length * scale
    return tau


@procedure
def unpack(v: Array, packed: Array) -> None:
    """A whole v, after as many zeros as it has room for."""
    start = len(v) - len(packed)
    fill(v[None, :start], 0.0)
    copy(v[start:], packed)
    v[start] = 1.0


def panel_spares(count: int, length: int, vectors: int) -> list[Shape]:
    """The spare arrays for reflecting vectors of this length, by `count` reflections."""
    count = lesser(count, PANEL)
    return [(count, length), (2 * count, count), (2 * vectors, count)]


@procedure
def _by_panel(
    packed: Array, taus: Array, x: Array, v: Array, small: Array, sums: Array, is_reversed: bool
) -> None:
    """Reflect x's rows by each in turn, as x - x Vᵀ T V (Joffrain et al.)."""
    count = len(taus)
    whole = v[:count, : x.shape[1]]
    overlaps, t = small[:count, :count], small[count : 2 * count, :count]
    before, after = sums[: len(x), :count], sums[len(x) : 2 * len(x), :count]
    fill(small, 0.0)
    fill(sums[: 2 * len(x)], 0.0)
    for k in range(count):
        unpack(whole[k], packed[k, k:])
        t[k, k] = taus[k]
    subtract_product(overlaps, whole, whole.T)
    for i, j in each(range(count), range(count)):
        overlaps[i, j] = overlaps[i, j] * -taus[i]
    substitute(overlaps, t, True)
    subtract_product(before, x, whole.T)
    if is_reversed:
        subtract_product(after, before, t)
    else:
        subtract_product(after, before, t.T)
    subtract_product(x, after, whole)


@procedure
def reflect(
    packed: Array,
    taus: Array,
    x: Array,
    v: Array,
    small: Array,
    sums: Array,
    is_reversed: bool,
    is_identity: bool = False,
) -> None:
    """Reversed, this multiplies each row of x by Q; and otherwise by Qᵀ."""
    panels = (len(taus) + PANEL - 1) // PANEL
    for turn in range(panels):
        index = panels - 1 - turn if is_reversed else turn
        start = PANEL * index
        span, first = slice(start, start + PANEL), start * is_identity
        _by_panel(packed[span, start:], taus[span], x[first:, start:], v, small, sums, is_reversed)


@procedure
def triangularise(a: Array, taus: Array, v: Array, small: Array, sums: Array) -> None:
    for start in range(0, len(taus), PANEL):
        stop = min(start + PANEL, len(taus))
        for k in range(start, stop):
            tau, own = reflector(a[k, k:]), v[0, k:]
            taus[k] = tau
            unpack(own, a[k, k:])
            for i in range(k + 1, stop):
                other = a[i, k:]
                weight = dot(other, own) * tau
                for j in each(range(len(own))):
                    other[j] = other[j] - weight * own[j]
        if stop < len(a):
            _by_panel(
                a[start:stop, start:], taus[start:stop], a[stop:, start:], v, small, sums, False
            )


# In both reductions the matrix is a - pᵀ q, where p and q hold a panel's updates that are not made.


@procedure
def _times_matrix(y: Array, x: Array, a: Array, p: Array, q: Array, weights: Array) -> None:
    """y -= x (a - pᵀ q)."""
    for i in range(len(p)):
        weights[i] = -dot(p[i], x)
    subtract_product(y[None], x[None], a)
    subtract_product(y[None], weights[None, : len(p)], q)


@procedure
def tridiagonalise(a: Array, d: Array, e: Array, taus: Array, p: Array, q: Array, w: Array) -> None:
    """Of a whole symmetric matrix. The reflections are left in a[:, 1:]."""
    for k in range(len(a)):
        held, after = 2 * (k % PANEL), k + 1
        subtract_product(a[k:after, k:], p[:held, k:after].T, q[:held, k:])
        d[k] = a[k, k]
        if after == len(a):
            break
        tau = reflector(a[k, after:])
        e[k], taus[k] = a[k, after], tau
        v, y = p[held, after:], p[held + 1, after:]
        unpack(v, a[k, after:])
        fill(y[None], 0.0)
        _times_matrix(y, v, a[after:, after:], p[:held, after:], q[:held, after:], w)
        share = 0.5 * tau * dot(y, v)
        for i in each(range(len(v))):
            y[i] = (share * v[i] - y[i]) * tau
            q[held, after + i], q[held + 1, after + i] = y[i], v[i]
        if after % PANEL == 0:
            subtract_product(a[after:, after:], p[: held + 2, after:].T, q[: held + 2, after:])


@procedure
def bidiagonalise(
    a: Array, columns: Array, d: Array, e: Array, taus: Array, p: Array, q: Array, w: Array
) -> None:
    """Golub and Kahan's, of a wide matrix, to a lower bidiagonal one.

    The rows' reflections are left in a and taus[0], and the columns' in columns[:, 1:] and taus[1].
    """
    for k in range(len(a)):
        held, after = 2 * (k % PANEL), k + 1
        subtract_product(a[k:after, k:], p[:held, k:after].T, q[:held, k:])
        tau = reflector(a[k, k:])
        d[k], taus[0, k] = a[k, k], tau
        if after == len(a):
            break
        v, y = q[held, k:], p[held, after:]
        unpack(v, a[k, k:])
        for i in range(len(y)):
            y[i] = dot(a[after + i, k:], v)
        for i in range(held):
            w[i] = dot(q[i, k:], v)
        subtract_product(y[None], w[None, :held], p[:held, after:])
        column = columns[k, after:]
        for i in each(range(len(y))):
            y[i], column[i] = y[i] * tau, a[after + i, k]
        subtract_product(column[None], q[: held + 1, k:after].T, p[: held + 1, after:])
        other_tau = reflector(column)
        e[k], taus[1, k] = column[0], other_tau
        u, z = p[held + 1, after:], q[held + 1, after:]
        unpack(u, column)
        fill(z[None], 0.0)
        _times_matrix(z, u, a[after:, after:], p[: held + 1, after:], q[: held + 1, after:], w)
        for i in each(range(len(z))):
            z[i] = z[i] * -other_tau
        if after % PANEL == 0:
            subtract_product(a[after:, after:], p[: held + 2, after:].T, q[: held + 2, after:])
