"""The kinds of element type that bound arrays tell apart."""

from __future__ import annotations

from typing import Any

import numpy as np

_FLOAT32 = np.dtype(np.float32)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """As `ml_dtypes` defines it. Its name tells it without an import."""
    return dtype.type.__name__ == "bfloat16"


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_number(dtype: np.dtype[Any]) -> bool:
    """Only such arrays become lazy."""
    return dtype.kind in "biufc" or is_bfloat16(dtype)


def working_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """For partial sums, which would overflow or stop growing in a float of two bytes."""
    return _FLOAT32 if dtype.itemsize == 2 and is_float(dtype) else dtype
