"""Seeded random einsum calls, and a reference for them that shares no code with ours.

Values are small whole numbers, so that every order of summation gives the same result exactly.
"""

import math
import string
from dataclasses import dataclass

import numpy as np

REALS = ["float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES = [*REALS * 4, *COMPLEXES * 2, *INTEGERS, "bool", "float16", "longdouble", "clongdouble"]
LAYOUTS = ["C"] * 6 + ["F", "permuted", "stepped", "reversed", "padded", "broadcast", "unaligned", "swapped"]
# On both sides of every vector length, tile side and block size.
EXTENTS = [2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 127, 130]
LONG_EXTENTS = [255, 257, 511, 513, 1023, 1025, 2049, 4100, 16385, 70001]


def pick(rng, options):
    return options[rng.integers(len(options))]


def whole_numbers(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.3)
    values = rng.integers(0 if dtype.kind == "u" else -2, 3, shape, dtype=np.int8)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-1, 2, shape, dtype=np.int8)
    return np.asarray(values).astype(dtype)


def any_integers(rng, shape, dtype):
    """Over the whole range, and often at its ends."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.asarray(rng.integers(low - high // 4, high + high // 4, shape)).clip(low, high).astype(dtype)


def random_array(rng, shape, dtype, layout="C"):
    shape, dtype = tuple(shape), np.dtype(dtype)
    if layout in ("F", "permuted"):
        order = rng.permutation(len(shape)) if layout == "permuted" else np.arange(len(shape))[::-1]
        return whole_numbers(rng, [shape[axis] for axis in order], dtype).transpose(np.argsort(order))
    if layout == "unaligned":
        array = np.empty(math.prod(shape) * dtype.itemsize + 1, np.uint8)[1:].view(dtype).reshape(shape)
        array[...] = whole_numbers(rng, shape, dtype)
        return array
    if layout == "swapped":
        return whole_numbers(rng, shape, dtype).astype(dtype.newbyteorder())
    if layout == "C" or not shape:
        return whole_numbers(rng, shape, dtype)
    chosen = rng.random(len(shape)) < 0.5
    if layout == "broadcast":
        return np.broadcast_to(
            whole_numbers(rng, np.where(chosen, np.minimum(shape, 1), shape), dtype), shape
        )
    if layout == "reversed":
        return np.flip(whole_numbers(rng, shape, dtype), tuple(np.flatnonzero(chosen)))
    axis = rng.integers(len(shape))
    step, start = (2, 0) if layout == "stepped" else (1, 3)
    whole = whole_numbers(rng, (*shape[:axis], shape[axis] * step + start, *shape[axis + 1 :]), dtype)
    return whole[(slice(None),) * axis + (slice(start, None, step),)]


@dataclass
class Case:
    terms: list[str]
    output: str
    operands: list[np.ndarray]

    @property
    def subscripts(self):
        return f"{','.join(self.terms)}->{self.output}"

    def __str__(self):
        return f"{self.subscripts} {[(x.dtype.str, x.shape, x.strides) for x in self.operands]}"

    def exact(self, dtype):
        """The result, before any rounding to `dtype`."""
        kind = np.dtype(dtype).kind
        wide = {"c": np.complex128, "f": np.float64}.get(kind, np.int64)
        return np.asarray(np.einsum(self.subscripts, *(x.astype(wide) for x in self.operands)))


def random_case(rng, iterations, dtypes=DTYPES, layouts=LAYOUTS, operand_counts=(1, 2, 2, 2, 2, 3, 3, 4, 6)):
    """A call whose naive loop has at most `iterations`."""
    extents = {}
    for label in string.ascii_lowercase[: rng.integers(1, 8)]:
        extent = pick(rng, LONG_EXTENTS if rng.random() < 0.15 else EXTENTS)
        if rng.random() < 0.04:
            extent = int(rng.random() < 0.8)
        if math.prod(filter(None, extents.values())) * extent <= iterations:
            extents[label] = extent
    terms, operands = [], []
    common = pick(rng, dtypes)
    for _ in range(pick(rng, operand_counts)):
        term = [label for label in rng.permutation(list(extents)) if rng.random() < 0.65]
        if term and rng.random() < 0.1:
            repeated = min(term, key=extents.get)
            if math.prod(extents[label] for label in term) * extents[repeated] <= iterations:
                term.insert(rng.integers(len(term) + 1), repeated)
        stretched = {label for label in sorted(set(term)) if rng.random() < 0.05}
        shape = [1 if label in stretched else extents[label] for label in term]
        dtype = common if rng.random() < 0.85 else pick(rng, dtypes)
        terms.append("".join(term))
        operands.append(random_array(rng, shape, dtype, pick(rng, layouts)))
    used = sorted(set("".join(terms)))
    return Case(terms, "".join(label for label in rng.permutation(used) if rng.random() < 0.55), operands)


def random_network(rng, dtype):
    """More operands than `random_case` has, on few and short labels, many of them shared."""
    extents = {label: int(rng.integers(2, 6)) for label in string.ascii_lowercase[: rng.integers(4, 9)]}
    terms = [
        "".join(rng.choice(list(extents), rng.integers(1, 5), replace=False))
        for _ in range(rng.integers(4, 9))
    ]
    operands = [
        random_array(rng, [extents[label] for label in term], dtype, pick(rng, ["C", "F"])) for term in terms
    ]
    return Case(
        terms,
        "".join(x for x in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.25),
        operands,
    )


def lattice(rows, bond, columns=None):
    """The arguments of an einsum of ones on a square lattice. Its value is `bond` to the number of edges."""
    arguments, columns = [], columns or rows
    for row, column in np.ndindex(rows, columns):
        edges = [(row, column, 0)] * (row + 1 < rows) + [(row - 1, column, 0)] * (row > 0)
        edges += [(row, column, 1)] * (column + 1 < columns) + [(row, column - 1, 1)] * (column > 0)
        arguments += [np.ones([bond] * len(edges)), edges]
    return [*arguments, []]


def assert_same(got, exact, dtype, context):
    """Equal, except where a sum has outgrown the whole numbers that its working type holds."""
    got, dtype = np.asarray(got), np.dtype(dtype).newbyteorder("=")
    assert got.dtype.newbyteorder("=") == dtype, context
    assert got.shape == exact.shape, context
    with np.errstate(over="ignore"):
        expected = exact.astype(dtype)
    if dtype.kind in "fc" and np.finfo(dtype).bits <= 32 and np.abs(exact).max(initial=0) > 2**22:
        np.testing.assert_allclose(got, expected, rtol=1e-3, err_msg=str(context))
    else:
        assert np.array_equal(got, expected), context
