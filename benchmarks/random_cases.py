"""Fresh contractions that nothing was tuned to: a new seed gives a new set."""

import math
import string
from dataclasses import replace

import numpy as np

from benchmarks.cases import Case

EXTENTS = [2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 10, 12, 13, 16, 17, 24, 32, 40, 50, 64, 100, 128, 130, 256, 300]
LONG_EXTENTS = [500, 1000, 1024, 3000, 20_000, 200_000]
DTYPES = ["float64"] * 5 + ["float32"] * 3 + ["complex128", "complex64"]
# Which of the two operands and the output have a label.
MEMBERS = ["ao", "bo", "ab", "abo"]


def random_case(rng: np.random.Generator, digits: tuple[float, float] = (3.3, 6.8)) -> Case:
    """Two operands, or now and then one. `digits` bounds log10 of the largest array's size."""
    target = 10 ** rng.uniform(*digits)
    is_unary = rng.random() < 0.1
    while True:
        terms: dict[str, list[str]] = {"a": [], "b": [], "o": []}
        extents = {}
        for label in string.ascii_lowercase[: rng.integers(2, 8)]:
            extents[label] = int(rng.choice(LONG_EXTENTS if rng.random() < 0.12 else EXTENTS))
            for member in rng.choice(["a", "ao"] if is_unary else MEMBERS):
                terms[member].append(label)
        if rng.random() < 0.5:  # otherwise all keep one order of axes, as they often do in real programs
            for term in terms.values():
                rng.shuffle(term)
        largest = max(math.prod(extents[label] for label in term) for term in terms.values())
        inputs = [terms[name] for name in ("a" if is_unary else "ab")]
        is_view = is_unary and len(terms["o"]) == len(terms["a"])
        if (
            target / 2 < largest < target
            and math.prod(extents.values()) < 6e8
            and all(inputs)
            and not is_view
        ):
            subscripts = f"{','.join(map(''.join, inputs))}->{''.join(terms['o'])}"
            return Case(subscripts, extents, str(rng.choice(DTYPES)))


def varied_case(rng: np.random.Generator) -> Case:
    """As `random_case`, but now and then with another layout, or of a kind that it seldom draws."""
    case, kind = random_case(rng), rng.random()
    if kind < 0.12:
        return replace(case, layout=str(rng.choice(["F", "stepped", "sliced"])))
    if kind < 0.2:  # a gate on some axes of a state
        labels = string.ascii_lowercase[: rng.integers(8, 22)]
        old = "".join(rng.choice(list(labels), rng.integers(1, 5), replace=False))
        result = "".join(x.upper() if x in old else x for x in labels)
        return Case(f"{old.upper()}{old},{labels}->{result}", {labels + old.upper(): 2}, case.dtype)
    if kind < 0.3:
        terms = ["".join(rng.permutation(list(term))) for term in ("ik", "kj", "ij")]
        sides = {x: int(2 ** rng.uniform(4, 10.2)) for x in "ijk"}
        return Case("{},{}->{}".format(*terms), sides, case.dtype)
    if kind < 0.4:  # a long batch of small blocks
        subscripts = case.subscripts
        while len(set(subscripts) - set(",->")) > 4:
            subscripts = random_case(rng).subscripts
        extents = {x: int(rng.integers(2, 7)) for x in sorted(set(subscripts) - set(",->"))}
        extents["z"] = int(10 ** rng.uniform(4, 6.8) / math.prod(extents.values())) + 2
        return Case("z" + subscripts.replace(",", ",z").replace("->", "->z"), extents, case.dtype)
    if kind < 0.55:  # well past the last cache
        return random_case(rng, (7, 7.4))
    return case
