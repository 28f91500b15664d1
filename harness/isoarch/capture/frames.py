"""pandas' tables as plain nests of arrays. `__array__` would drop their labels, and round them."""

from __future__ import annotations

import sys
from typing import Any


def pandas_parts(value: Any) -> dict[str, Any] | None:
    """The fields of a table, a column or an index; None for anything else."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return None
    if isinstance(value, pandas.DataFrame):
        columns = tuple(_column(pandas, value.iloc[:, i]) for i in range(value.shape[1]))
        return {"columns": value.columns, "index": value.index, "values": columns}
    if isinstance(value, pandas.Series):
        return {"name": value.name, "index": value.index, "values": _column(pandas, value)}
    if isinstance(value, pandas.Index):
        levels = [_column(pandas, value.get_level_values(i)) for i in range(value.nlevels)]
        return {"names": tuple(value.names), "labels": tuple(levels)}
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return {"values": _column(pandas, pandas.Series(value))}
    return None


def _column(pandas: Any, column: Any) -> Any:
    dtype, array = column.dtype, column.array
    if isinstance(dtype, sys.modules["numpy"].dtype):
        return column.to_numpy()
    if isinstance(dtype, pandas.CategoricalDtype):
        return {"codes": array.codes, "categories": array.categories, "ordered": array.ordered}
    if isinstance(dtype, pandas.IntervalDtype):
        return {"dtype": str(dtype), "left": array.left, "right": array.right}
    if hasattr(array, "asi8"):
        return {"dtype": str(dtype), "values": array.asi8}
    if isinstance(dtype, pandas.StringDtype):
        # pandas 2 holds the same strings as objects.
        return array.to_numpy(dtype=object, na_value=None)
    plain = getattr(dtype, "numpy_dtype", None)
    numeric = plain is not None and plain.kind in "biufc"
    values = array.to_numpy(plain, na_value=0) if numeric else array.to_numpy(object, na_value=None)
    return {"dtype": str(dtype), "values": values, "missing": pandas.isna(array)}
