"""Fresh contractions that nothing was tuned to: a new seed gives a new set."""

import math
import string

import numpy as np

from benchmarks.cases import Case

EXTENTS = [2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 10, 12, 13, 16, 17, 24, 32, 40, 50, 64, 100, 128, 130, 256, 300]
LONG_EXTENTS = [500, 1000, 1024, 3000, 20_000, 200_000]
DTYPES = ["float64"] * 5 + ["float32"] * 3 + ["complex128", "complex64"]
# Which of the two operands and the output have a label.
MEMBERS = ["ao", "bo", "ab", "abo"]


def random_case(rng: np.random.Generator) -> Case:
    """Two operands, or now and then one, whose largest array has from a thousand to six million elements."""
    target = 10 ** rng.uniform(3.3, 6.8)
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
