"""Run some real contractions with shapetools and with NumPy, check that they agree, and print the times."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import shapetools as st

# What it is, its subscripts, and the extent of each label.
CONTRACTIONS = [
    ("rotate one vector", "ij,j->i", {"i": 3, "j": 3}),
    ("compose 100,000 rotations", "nij,njk->nik", {"n": 100_000, "i": 3, "j": 3, "k": 3}),
    ("attention scores", "bqhd,bkhd->bhqk", {"b": 4, "q": 128, "k": 128, "h": 8, "d": 32}),
    ("element stiffness matrices", "eqid,eqjd,eq->eij", {"e": 2000, "q": 8, "i": 8, "j": 8, "d": 3}),
    ("coupled-cluster ring term", "ikac,kbcj->ijab", dict.fromkeys("ijk", 10) | dict.fromkeys("abc", 40)),
    ("change of basis", "pqrs,pi,qj,rk,sl->ijkl", dict.fromkeys("pqrsijkl", 24)),
]
# NumPy gets the faster of its two modes, unless its plain loop would take longer than this many iterations.
PLAIN_LOOP_LIMIT = 10**8


def best_seconds(call: Callable[[], object]) -> float:
    time.sleep(0.15)  # the other library's threads spin for a while after their last call
    repeats = max(1, int(0.01 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=repeats, repeat=5)) / repeats


def main() -> None:
    st.show_config()
    print(f"\n{'':28}{'':24}{'NumPy':>12}{'shapetools':>12}{'speed-up':>10}")
    rng = np.random.default_rng(0)
    for name, subscripts, extents in CONTRACTIONS:
        terms = subscripts.partition("->")[0].split(",")
        operands = [rng.random([extents[label] for label in term]) for term in terms]
        ours, numpys = partial(st.einsum, subscripts, *operands), partial(np.einsum, subscripts, *operands)
        np.testing.assert_allclose(ours(), numpys(optimize=True), rtol=1e-12)
        modes = [True, False] if st.Shape(extents.values()).size <= PLAIN_LOOP_LIMIT else [True]
        before = min(best_seconds(partial(numpys, optimize=mode)) for mode in modes)
        after = best_seconds(ours)
        print(f"{name:28}{subscripts:24}{before * 1e6:9,.1f} us{after * 1e6:9,.1f} us{before / after:9.1f}x")
    print("\nEvery result agrees with NumPy's.")


if __name__ == "__main__":
    main()
