"""Contractions of masked arrays: a term with a masked factor is left out, as in `numpy.ma.dot`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Contraction = Callable[..., Any]  # of the operands, with einsum's keywords


def _leave_out_of_infinities(
    contract: Contraction, arrays: list[Array], present: list[Array], **options: Any
) -> Any:
    """A zero in place of a masked factor would turn an infinite partner to NaN, so such terms are counted."""

    def count(factors: Sequence[Array]) -> Any:
        return contract(*(factor.astype(np.int64) for factor in factors))

    def count_not_finite(factors: Sequence[Array]) -> Any:
        return count(factors) - count([factor * kept for factor, kept in zip(factors, finite, strict=True)])

    finite = [np.isfinite(array) for array in arrays]
    cleaned = [np.where(kept, array, array.dtype.type(0)) for array, kept in zip(arrays, finite, strict=True)]
    total = np.array(contract(*cleaned, **options))
    not_finite = count_not_finite(present)
    if total.dtype.kind == "c":
        return np.where(not_finite != 0, contract(*arrays, **options), total)
    signs = [(array > 0).astype(np.int8) - (array < 0) for array in arrays]
    balance = count_not_finite(signs)
    total[not_finite != 0] = np.nan
    total[(not_finite != 0) & (balance == not_finite)] = np.inf
    total[(not_finite != 0) & (balance == -not_finite)] = -np.inf
    return total


def contract_masked(contract: Contraction, operands: Sequence[Any], **options: Any) -> Any:
    """A masked array, in which a result with no unmasked term is masked."""
    if len(operands) == 1:
        data = np.ma.getdata(operands[0], subok=False)
        if np.may_share_memory(view := contract(data, **options), data):
            return np.ma.MaskedArray(view, contract(np.ma.getmaskarray(operands[0])))
    present = [~np.ma.getmaskarray(operand) for operand in operands]
    arrays = [np.asarray(np.ma.filled(operand, 0)) for operand in operands]
    if all(array.dtype.kind in "biuO" or np.isfinite(array).all() for array in arrays):
        total = contract(*arrays, **options)
    else:
        total = _leave_out_of_infinities(contract, arrays, present, **options)
    return np.ma.MaskedArray(total, ~contract(*present))


def masked_einsum(
    einsum: Contraction, arguments: Sequence[Any], out: Any, alpha: Any, beta: Any, **options: Any
) -> Any:
    """`einsum(*arguments, ...)`, where an operand or `out` is a masked array."""
    places = slice(1, None) if isinstance(arguments[0], str | bytes) else slice(0, len(arguments) - 1, 2)

    def contract(*arrays: Array, **keywords: Any) -> Any:
        replaced = list(arguments)
        replaced[places] = arrays
        return einsum(
            *replaced, **{name: options.get(name) for name in ("optimize", "memory_limit")} | keywords
        )

    if out is not None and options["dtype"] is None:
        options["dtype"] = np.result_type(out, *map(np.asarray, arguments[places]))
    total = contract_masked(contract, arguments[places], **options)
    if out is None:
        if alpha != 1 or beta != 0:
            total = np.ma.MaskedArray(einsum("...", total.filled(0), alpha=alpha, beta=beta), total.mask)
        return total if total.ndim else total[()]
    values = np.array(np.ma.filled(out, 0))
    einsum(
        "...",
        total.filled(0),
        out=values,
        alpha=alpha,
        beta=beta,
        casting=options["casting"],
        dtype=total.dtype,
    )
    mask = total.mask & (np.ma.getmaskarray(out) if beta != 0 else True)
    if mask.any() and not np.ma.isMaskedArray(out):
        raise TypeError("some results have no unmasked term, so out must be a masked array")
    out[...] = np.ma.MaskedArray(values, mask)
    return out
