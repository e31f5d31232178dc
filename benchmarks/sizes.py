"""Sweep sizes from 2 to past the last cache, with one thread and with all: `python -m benchmarks.sizes`."""

from functools import partial

import shapetools as st
from benchmarks.cases import Case
from benchmarks.timing import seconds

# Subscripts, and the largest side. Each label takes the side.
SWEEPS = {"ik,kj->ij": 1024, "ij,j->i": 4096, "ij,ji->ij": 2048, "ijk,kj->i": 256}


def main() -> None:
    threads = st.get_num_threads()
    for subscripts, largest in SWEEPS.items():
        labels = "".join(set(filter(str.isalpha, subscripts)))
        print(f"{subscripts}: side, then billions of products a second on 1 and {threads} threads")
        # Powers of two crowd the caches' sets, and their neighbours leave partial vectors.
        sides = {2**power + step for power in range(1, largest.bit_length()) for step in (-1, 0, 1)} - {1}
        for side in sorted(sides):
            call, rates = partial(st.einsum, subscripts, *Case(subscripts, {labels: side}).operands()), []
            for count in (1, threads):
                st.set_num_threads(count)
                rates.append(side ** len(labels) / seconds(call, slot=0.02) / 1e9)
            print(f"{side:8}{rates[0]:8.2f}{rates[1]:8.2f}", flush=True)


if __name__ == "__main__":
    main()
