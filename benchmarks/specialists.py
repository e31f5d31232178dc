"""Time einsum beside code that is written for the one case: `python -m benchmarks.specialists [GROUP ...]`.

Needs Numba, PyTorch and ml_dtypes. A ratio above 1 means that einsum is faster.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numba
import numpy as np
import torch

import shapetools as st
from benchmarks.timing import race


class Contest(NamedTuple):
    name: str
    ours: Callable[[], Any]
    specialist: Callable[[], Any]
    expected: Callable[[], Any] | None = None  # if it is not the specialist's result


def extents_near(rng: np.random.Generator, *sizes: float) -> list[int]:
    return [round(size * rng.uniform(0.8, 1.2)) for size in sizes]


def values(rng: np.random.Generator, shape: Any, dtype: Any) -> np.ndarray:
    if np.dtype(dtype).kind == "c":
        return (rng.random(shape) + 1j * rng.random(shape)).astype(dtype)
    return rng.random(shape, np.float32).astype(dtype, copy=False)


def numba_loop(subscripts: str, side: int) -> Any:
    """A parallel loop over the batch `n`, with each block's arithmetic written out."""
    inputs, output = subscripts.split("->")
    labels = sorted(set(inputs) - set("n,"))
    sums: dict[str, list[str]] = {}
    for indices in itertools.product(map(str, range(side)), repeat=len(labels)):
        table = str.maketrans(dict(zip(labels, indices, strict=True)))
        target, *places = (",".join(term).translate(table) for term in (output, *inputs.split(",")))
        sums.setdefault(target, []).append("*".join(f"x{at}[{place}]" for at, place in enumerate(places)))
    arguments = ", ".join(f"x{at}" for at in range(inputs.count(",") + 1))
    body = "; ".join(f"out[{target}] = {' + '.join(terms)}" for target, terms in sums.items())
    scope = {"prange": numba.prange}
    exec(f"def loop({arguments}, out):\n for n in prange(len(out)): {body}\n return out", scope)
    return numba.njit(parallel=True, fastmath=True)(scope["loop"])


def small_blocks(rng: np.random.Generator) -> Iterator[Contest]:
    dtypes = itertools.cycle(["float64", "float32", "complex128", "float64", "complex64"])
    for subscripts in ["nij,njk->nik", "nij,nj->ni", "ij,nj->ni", "ni,nij,nj->n", "ni,ni->n", "ni,nj->nij"]:
        for batch in extents_near(rng, 2e4, 5e5):
            side, dtype = int(rng.integers(2, 6)), next(dtypes)
            shapes = [
                [batch if x == "n" else side for x in t] for t in subscripts.replace("->", ",").split(",")
            ]
            *operands, out = (values(rng, shape, dtype) for shape in shapes)
            yield Contest(
                f"{subscripts} {batch} x {side} {dtype}, Numba",
                partial(st.einsum, subscripts, *operands, out=out),
                partial(numba_loop(subscripts, side), *operands, out),
            )


def streams(rng: np.random.Generator) -> Iterator[Contest]:
    """Nothing that writes as much can be much faster than a threaded copy or fill."""
    for subscripts in ["ij->ji", "ijk->kij", "ijk->jik", "ijkl->ljik", "ijklm->mlkji", "i,j->ij"]:
        inputs, output = subscripts.split("->")
        sizes = extents_near(rng, *[3e7 ** (1 / len(output))] * len(output))
        extents = dict(zip(output, sizes, strict=True))
        operands = [values(rng, [extents[label] for label in term], "float32") for term in inputs.split(",")]
        out = torch.zeros(sizes)
        plain = partial(out.copy_, torch.ones(sizes)) if len(operands) == 1 else partial(out.fill_, 1)
        yield Contest(
            f"{subscripts} {out.nbytes >> 20} MiB, plain {'copy' if len(operands) == 1 else 'fill'}",
            partial(st.einsum, subscripts, *operands, out=out.numpy()),
            plain,
            partial(np.einsum, subscripts, *operands),
        )


def low_precision(rng: np.random.Generator) -> Iterator[Contest]:
    for rows in [1, 32, 512]:
        shapes = [(rows, 1024), (8 * extents_near(rng, 256)[0], 1024)]
        a, b = (torch.from_numpy(rng.integers(-128, 128, shape, np.int8)) for shape in shapes)
        ours = partial(st.einsum, "ik,jk->ij", a.numpy(), b.numpy(), dtype="int32")
        exact = partial(torch.mm, a.double(), b.T.double())
        yield Contest(f"int8 {rows} x 1024 x {len(b)}, PyTorch", ours, partial(torch._int_mm, a, b.T), exact)
        x, w = (values(rng, shape, ml_dtypes.bfloat16) for shape in shapes)
        a, b = (torch.from_numpy(array.view(np.int16)).view(torch.bfloat16) for array in (x, w))
        ours, exact = partial(st.einsum, "ik,jk->ij", x, w), partial(torch.mm, a.double(), b.T.double())
        yield Contest(f"bfloat16 {rows} x 1024 x {len(b)}, PyTorch", ours, partial(torch.mm, a, b.T), exact)


def real_times_complex(rng: np.random.Generator) -> Iterator[Contest]:
    def through_a_view(a: np.ndarray, z: np.ndarray) -> np.ndarray:
        return (a @ z.view(a.dtype)).view(z.dtype)

    for rows, depth, columns in [extents_near(rng, 800, 800, 800), [*extents_near(rng, 2000, 2000), 1]]:
        a, z = values(rng, (rows, depth), "float64"), values(rng, (depth, columns), "complex128")
        name = f"{rows} x {depth} x {columns}, BLAS on a real view"
        yield Contest(name, partial(st.einsum, "ik,kj->ij", a, z), partial(through_a_view, a, z))


def large_products(rng: np.random.Generator) -> Iterator[Contest]:
    for dtype, side in [("float32", 3500), ("float64", 1200), ("float64", 2400), ("complex128", 1200)]:
        a, b, out = values(rng, (3, *extents_near(rng, side) * 2), dtype)
        ours = partial(st.einsum, "ik,kj->ij", a, b, out=out)
        yield Contest(f"side {len(a)} {dtype}, NumPy's BLAS", ours, partial(np.matmul, a, b, out))


def constants(rng: np.random.Generator) -> Iterator[Contest]:
    """What a plan gains by keeping its weights packed."""
    weights = values(rng, (1000, 2500), "float32")
    for rows in [1, 4, 16, 64, 128]:
        x = values(rng, (rows, len(weights)), "float32")
        packed, plain = (st.einsum_plan("ik,kj->ij", x, weights, constants=kept) for kept in ([1], []))
        yield Contest(
            f"{rows} x 1000 x 2500, the plan without them", partial(packed, x), partial(plain, x, weights)
        )


def max_plus_by_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    best = np.empty((len(a), b.shape[1]), a.dtype)
    for i in numba.prange(len(a)):
        for j in range(b.shape[1]):
            best[i, j] = a[i, 0] + b[0, j]
        for k in range(1, len(b)):
            weight = a[i, k]
            for j in range(b.shape[1]):
                best[i, j] = max(best[i, j], weight + b[k, j])
    return best


def log_by_shifting(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Fast, but wrong where the values lie far apart."""
    a_top, b_top = a.max(1)[:, None], b.max(0)
    return a_top + b_top + np.log(np.exp(a - a_top) @ np.exp(b - b_top))


def semirings(rng: np.random.Generator) -> Iterator[Contest]:
    max_plus = numba.njit(parallel=True, fastmath=True)(max_plus_by_rows)
    for dtype in ["float32", "float64"]:
        a, b = values(rng, (2, *extents_near(rng, 400) * 2), dtype)
        for semiring, peer, name in [
            ("max-plus", max_plus, "Numba"),
            ("log", log_by_shifting, "exp and BLAS"),
        ]:
            ours = partial(st.einsum, "ik,kj->ij", a, b, semiring=semiring)
            yield Contest(f"{semiring} {len(a)} {dtype}, {name}", ours, partial(peer, a, b))


def speedup(contest: Contest) -> float:
    result = np.array(contest.ours())
    expected = np.asarray((contest.expected or contest.specialist)())
    tolerance = 1e-2 if result.itemsize == 2 else 1e-4
    np.testing.assert_allclose(result.astype(expected.dtype, copy=False), expected, tolerance)
    ours, theirs = race({"ours": contest.ours, "theirs": contest.specialist}).values()
    print(
        f"  {contest.name:52}{theirs * 1e6:9.0f} us, ours{ours * 1e6:9.0f} us{theirs / ours:7.2f}x",
        flush=True,
    )
    return theirs / ours


def main() -> None:
    kinds = small_blocks, streams, low_precision, real_times_complex, large_products, constants, semirings
    groups = {kind.__name__: kind for kind in kinds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(groups)}; all by default"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    for name in options.groups or groups:
        print(name)
        ratios = [speedup(contest) for contest in groups[name](np.random.default_rng(options.seed))]
        print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
