"""One amplitude of a random quantum circuit on a square grid, with a progress bar. It needs tqdm.

The state of 36 qubits would take half a terabyte. As a network of gates, one amplitude takes little memory.
"""

import argparse
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import shapetools as st

Gate = tuple[NDArray[np.complex64], int, int]  # its axes are both qubits after it, then both before


def random_gates(side: int, depth: int) -> Iterator[Gate]:
    """Each layer couples every qubit to its neighbour in one of the four directions."""
    rng, grid = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    for layer in range(depth):
        rows, start = grid.T if layer % 2 else grid, layer // 2 % 2
        for row, at in itertools.product(rows.tolist(), range(start, side - 1, 2)):
            unitary, _ = np.linalg.qr(rng.standard_normal((4, 4)) + 1j * rng.standard_normal((4, 4)))
            yield unitary.astype(np.complex64).reshape(2, 2, 2, 2), row[at], row[at + 1]


def amplitude_network(qubits: int, gates: list[Gate]) -> list[Any]:
    """Of all zeros going to all zeros. A label is a qubit and the number of gates that it has passed."""
    zero, passed = np.array([1, 0], np.complex64), [0] * qubits
    arguments: list[Any] = [entry for qubit in range(qubits) for entry in (zero, [(qubit, 0)])]
    for gate, *pair in gates:
        before = [(qubit, passed[qubit]) for qubit in pair]
        arguments += [gate, [(qubit, count + 1) for qubit, count in before] + before]
        for qubit in pair:
            passed[qubit] += 1
    return [*arguments, *(entry for label in enumerate(passed) for entry in (zero, [label])), []]


def amplitude_by_state_vector(qubits: int, gates: list[Gate]) -> complex:
    state = np.zeros([2] * qubits, np.complex128)
    state.flat[0] = 1
    for gate, *pair in gates:
        state = np.moveaxis(np.tensordot(gate, state, ([2, 3], pair)), [0, 1], pair)
    return complex(state.flat[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=6)
    parser.add_argument("--depth", type=int, default=12)
    parser.add_argument("--check", action="store_true", help="against the whole state, for a side of up to 4")
    options = parser.parse_args()
    qubits, gates = options.side**2, list(random_gates(options.side, options.depth))
    network = amplitude_network(qubits, gates)

    plan = st.einsum_plan(*network)
    print(f"{len(plan.shapes)} tensors, {plan.flops:.1e} flops in", str(plan).splitlines()[-1])
    with tqdm(bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        amplitude = plan(*network[:-1:2], progress=show)
    print(f"amplitude {amplitude:.4e}")
    if options.check:
        np.testing.assert_allclose(amplitude, amplitude_by_state_vector(qubits, gates), rtol=1e-3)
        print("It agrees with the state vector's.")


if __name__ == "__main__":
    main()
