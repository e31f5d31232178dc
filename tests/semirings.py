"""An independent reference for einsums in other semirings, and values that strain them."""

import numpy as np
from numpy.testing import assert_allclose

SUMS = {"max-plus": np.maximum, "min-plus": np.minimum, "log": np.logaddexp}
ZEROS = {"max-plus": -np.inf, "min-plus": np.inf, "log": -np.inf}


def reference(semiring, subscripts, *operands):
    """Every term is formed, in float64 or wider, and NumPy reduces them. The output must be given."""
    inputs, output = subscripts.split("->")
    kept = list(dict.fromkeys(output))
    labels = kept + sorted(set(inputs) - {",", *kept})
    total = np.zeros(
        (), np.longdouble if any(x.dtype.type is np.longdouble for x in operands) else np.float64
    )
    with np.errstate(all="ignore"):
        for term, operand in zip(inputs.split(","), operands, strict=True):
            own = "".join(label for label in labels if label in term)
            missing = [at for at, label in enumerate(labels) if label not in term]
            total = total + np.expand_dims(np.einsum(f"{term}->{own}", operand.astype(total.dtype)), missing)
        shape = total.shape[: len(kept)]
        terms = total.reshape(*shape, np.prod(total.shape[len(kept) :], dtype=int))
        total = (np.min if semiring == "min-plus" else np.max)(terms, axis=-1, initial=ZEROS[semiring])
        if semiring == "log":  # `logaddexp` would round once for each term
            weights = np.ascontiguousarray(np.exp(terms - total[..., None])).reshape(terms.shape)
            total = np.where(np.isfinite(total), total + np.log(weights.sum(-1)), total)
    result = np.full([shape[kept.index(label)] for label in output], ZEROS[semiring], total.dtype)
    places = np.indices(shape, sparse=True)
    result[tuple(places[kept.index(label)] for label in output)] = total
    return result


def scores(rng, shape, dtype, spread=3, specials=(), share=0.02):
    """Multiples of 1/64, whose sums are exact, with a share of each special value."""
    values = np.asarray(np.round(rng.standard_normal(shape) * spread * 64) / 64)
    for special in specials:
        values[rng.random(shape) < share] = special
    return values.astype(dtype)


def assert_right(result, semiring, subscripts, *operands, size=8):
    """For `scores`. A logarithm is right to a few roundings of itself, or of a number of this size."""
    exact = reference(semiring, subscripts, *operands)
    assert np.shape(result) == exact.shape
    if semiring == "log":
        eps = np.finfo(result.dtype).eps
        assert_allclose(result, exact, rtol=4 * eps, atol=4 * eps * size, err_msg=subscripts)
    else:
        np.testing.assert_array_equal(result, exact.astype(result.dtype), err_msg=f"{semiring} {subscripts}")
