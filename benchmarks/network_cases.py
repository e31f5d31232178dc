"""Generated tensor networks: circuits, lattices, regular graphs, graphical models and chains."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Network(NamedTuple):
    """Tensors as lists of labels, which number the extents."""

    tensors: list[list[int]]
    output: list[int]
    extents: list[int]

    def equation(self) -> str:
        words = ["".join(chr(0x4E00 + label) for label in labels) for labels in [*self.tensors, self.output]]
        return ",".join(words[:-1]) + "->" + words[-1]

    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.extents[label] for label in labels) for labels in self.tensors]

    def operands(self, dtype: DTypeLike = np.float64) -> list[NDArray[Any]]:
        """Positive numbers whose products and sums stay near 1."""
        rng = np.random.default_rng(0)
        holders = Counter(itertools.chain(*self.tensors))
        shares = {x: 1 if x in self.output else self.extents[x] ** (1 / n) for x, n in holders.items()}
        return [
            np.asarray(rng.uniform(0.8, 1.2, shape) / math.prod(shares[x] for x in labels), dtype)
            for labels, shape in zip(self.tensors, self.shapes(), strict=True)
        ]

    def shuffled(self, seed: int) -> "Network":
        return self._replace(tensors=random.Random(seed).sample(self.tensors, len(self.tensors)))


def numbered(
    tensors: Iterable[Iterable[Hashable]],
    output: Iterable[Hashable] = (),
    extent: int = 2,
    extents: Mapping[Any, int] | None = None,
) -> Network:
    """From labels of any kind. Those not in `extents` have `extent`."""
    numbers: dict[Hashable, int] = {}
    lists = [[numbers.setdefault(label, len(numbers)) for label in labels] for labels in tensors]
    return Network(lists, [numbers[x] for x in output], [(extents or {}).get(x, extent) for x in numbers])


def on_vertices(edges: Iterable[Sequence[Hashable]], extent: int = 2) -> Network:
    """A tensor on each vertex of a graph, and a label on each edge."""
    tensors: dict[Hashable, list[int]] = {}
    for label, edge in enumerate(edges):
        for vertex in edge:
            tensors.setdefault(vertex, []).append(label)
    return numbered(tensors.values(), extent=extent)


def on_edges(edges: Sequence[Sequence[Hashable]], extent: int = 2) -> Network:
    """A graphical model: a label and a vector for each vertex, and a factor on each edge."""
    return numbered([*edges, *([x] for x in dict.fromkeys(itertools.chain(*edges)))], extent=extent)


def grid_edges(*sides: int) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    return [
        (site, (*site[:axis], site[axis] + 1, *site[axis + 1 :]))
        for site in itertools.product(*map(range, sides))
        for axis, side in enumerate(sides)
        if site[axis] + 1 < side
    ]


def regular_edges(count: int, degree: int, seed: int = 0) -> list[tuple[int, int]]:
    """A random graph. The few loops that the pairing makes are left out."""
    ends = random.Random(seed).sample(list(range(count)) * degree, count * degree)
    return [(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True) if a != b]


def lattice(*sides: int, bond: int = 2) -> Network:
    return on_vertices(grid_edges(*sides), bond)


def regular_graph(count: int, degree: int = 3, bond: int = 2, seed: int = 0) -> Network:
    return on_vertices(regular_edges(count, degree, seed), bond)


def disk_model(count: int, neighbours: float = 6, seed: int = 0) -> Network:
    """A graphical model on random points of a square, with a factor for each close pair."""
    rng = random.Random(seed)
    points = [(rng.random(), rng.random()) for _ in range(count)]
    reach = math.sqrt(neighbours / (math.pi * count))
    return on_edges([pair for pair in itertools.combinations(points, 2) if math.dist(*pair) < reach])


def boltzmann_machine(*layers: int) -> Network:
    """A graphical model with a factor for each pair of units in adjacent layers."""
    units = [[(layer, unit) for unit in range(width)] for layer, width in enumerate(layers)]
    return on_edges([edge for pair in itertools.pairwise(units) for edge in itertools.product(*pair)])


def formula(variables: int, clauses: int, reach: int, seed: int = 0) -> Network:
    """Counts solutions. A clause has three variables, within `reach` of each other on a ring."""
    rng = random.Random(seed)
    starts = rng.choices(range(variables), k=clauses)
    return on_edges([[(start + x) % variables for x in rng.sample(range(reach), 3)] for start in starts])


def parity_checks(side: int) -> Network:
    """Decodes a planar code: a label for each edge of a grid, and a check on each vertex and each face."""
    edges = grid_edges(side, side)
    checks: dict[Hashable, list[Hashable]] = {}
    for edge in edges:
        (row, column), (next_row, _) = edge
        faces = [(row, column), (row, column - 1) if next_row > row else (row - 1, column)]
        for check in edge:
            checks.setdefault(("vertex", check), []).append((edge, "x"))
        for check in faces:
            checks.setdefault(("face", check), []).append((edge, "z"))
    return numbered([*checks.values(), *([(edge, "x"), (edge, "z")] for edge in edges)])


def circuit(rows: int, columns: int, depth: int, open_qubits: int = 0) -> Network:
    """Amplitudes of a circuit on a grid: layers of one-qubit gates, and of pairs in four patterns."""
    wires = {site: (site, 0) for site in itertools.product(range(rows), range(columns))}
    tensors = [[wire] for wire in wires.values()]
    for layer in range(depth):
        axis, parity = [(0, 0), (1, 0), (0, 1), (1, 1)][layer % 4]
        pairs = [(a, b) for a, b in grid_edges(rows, columns) if a[axis] != b[axis] and sum(a) % 2 == parity]
        for sites in [*([site] for site in wires), *pairs]:
            before = [wires[site] for site in sites]
            wires.update({site: (site, wires[site][1] + 1) for site in sites})
            tensors.append(before + [wires[site] for site in sites])
    ends = list(wires.values())
    return numbered(tensors + [[wire] for wire in ends[open_qubits:]], ends[:open_qubits])


def fourier_transform(qubits: int) -> Network:
    """The state after a quantum Fourier transform. Its phase gates are diagonal, so they share labels."""
    tensors = [[("in", qubit)] for qubit in range(qubits)]
    for qubit in range(qubits):
        tensors.append([("in", qubit), ("out", qubit)])
        tensors += [[("out", qubit), ("in", later)] for later in range(qubit + 1, qubits)]
    return numbered(tensors, [("out", qubit) for qubit in range(qubits)])


def matrix_chain(count: int, least: int = 10, most: int = 400, seed: int = 0) -> Network:
    rng = random.Random(seed)
    extents = [rng.randint(least, most) for _ in range(count + 1)]
    return Network([[at, at + 1] for at in range(count)], [0, count], extents)


def expectation(sites: int, bond: int, operator_bond: int) -> Network:
    """A matrix product operator between two matrix product states."""
    edges = grid_edges(3, sites)
    extents = [2 if a[0] != b[0] else operator_bond if a[0] == 1 else bond for a, b in edges]
    tensors = [[x for x, edge in enumerate(edges) if site in edge] for site in {*itertools.chain(*edges)}]
    return Network(sorted(tensors), [], extents)


def batched_layers(width: int, bond: int, batch: int) -> Network:
    """A batch of vectors through a MERA: layers of two-site gates, each followed by a halving."""
    labels = itertools.count()
    wires = [next(labels) for _ in range(width)]
    tensors: list[list[Hashable]] = [["batch", wire] for wire in wires]
    while len(wires) > 1:
        for at in range(1, len(wires) - 1, 2):
            before, wires[at : at + 2] = wires[at : at + 2], [next(labels), next(labels)]
            tensors.append([*before, *wires[at : at + 2]])
        pairs, wires = zip(wires[::2], wires[1::2], strict=True), [next(labels) for _ in wires[::2]]
        tensors += [[*pair, wire] for pair, wire in zip(pairs, wires, strict=True)]
    return numbered([*tensors, wires], ["batch"], bond, {"batch": batch})


def uneven(network: Network, least: int, most: int, seed: int = 0) -> Network:
    """The same graph with random extents."""
    rng = random.Random(seed)
    return network._replace(extents=[rng.randint(least, most) for _ in network.extents])


# Each takes from milliseconds to a second to contract in a good order.
JOBS = {
    "lattice 18x22": lambda: lattice(18, 22),
    "lattice 8x9, bond 5": lambda: lattice(8, 9, bond=5),
    "lattice 4x5x6": lambda: lattice(4, 5, 6),
    "3-regular 140": lambda: regular_graph(140),
    "4-regular 30, uneven": lambda: uneven(regular_graph(30, 4), 2, 9),
    "circuit 5x6, depth 12": lambda: circuit(5, 6, 12),
    "Fourier transform 22": lambda: fourier_transform(22),
    "3-regular model 160": lambda: on_edges(regular_edges(160, 3, seed=1)),
    "grid model 18x18": lambda: on_edges(grid_edges(18, 18)),
    "disk model 500": lambda: disk_model(500, 8),
    "Boltzmann machine": lambda: boltzmann_machine(20, 26),
    "formula 200": lambda: formula(200, 400, 16),
    "parity checks 9": lambda: parity_checks(9),
    "matrix chain 80": lambda: matrix_chain(80),
    "expectation 60": lambda: expectation(60, 96, 6),
    "batched layers 16": lambda: batched_layers(16, 10, 800),
    "batched layers 32": lambda: batched_layers(32, 5, 1500),
}
# Too large to run: only their orders compare.
ORDERS = {
    "lattice 40x40": lambda: lattice(40, 40),
    "lattice 6x7x8": lambda: lattice(6, 7, 8),
    "3-regular 240, uneven": lambda: uneven(regular_graph(240), 2, 3),
    "circuit 7x7, depth 20": lambda: circuit(7, 7, 20),
    "disk model 1500": lambda: disk_model(1500, 9),
    "parity checks 18": lambda: parity_checks(18),
}
