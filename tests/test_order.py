"""The search for a contraction tree, against brute force and figures recomputed from sets of labels."""

import itertools
import math
import random
from collections import Counter

import pytest

from shapetools._order.tree import search

PRICES = {
    "step_cycles": 100,
    "multiply_cycles": 0.25,
    "element_cycles": 0.5,
    "far_element_cycles": 2,
    "cached_elements": 200,
    "threads": 1,
}


def random_network(rng, count, extents=(1, 2, 2, 3, 4, 5, 11)):
    """With scalars, disconnected parts, unused labels and labels that many tensors share."""
    tensors, output = [[] for _ in range(count)], []
    label_count = rng.randint(0, 2 * count)
    for label in range(label_count):
        holders = rng.sample(range(count), min(count, rng.choice([0, 1, 2, 2, 2, 2, 2, 3, 5])))
        for holder in holders:
            tensors[holder].append(label)
        if len(holders) == 1 or (holders and rng.random() < 0.1):
            output.append(label)
    return tensors, output, [rng.choice(extents) for _ in range(label_count)]


def recompute(network, merges, chunks):
    """A plan's figures, by following it with sets of labels."""
    tensors, output, extents = network
    count, root = len(tensors), 2 * len(tensors) - 2
    assert sorted(itertools.chain(*merges)) == list(range(root))
    pins = [Counter(tensor) for tensor in tensors]
    everywhere = sum(pins, Counter(output))
    labels, under, touched = [set(tensor) for tensor in tensors], [set() for _ in tensors], {}
    for node, (left, right) in enumerate(merges, count):
        pins.append(pins[left] + pins[right])
        touched[node] = labels[left] | labels[right]
        labels.append({label for label in touched[node] if pins[node][label] < everywhere[label]})
        under.append(under[left] | under[right] | {node})
    touching = {node for node in touched if touched[node] & chunks.keys()}
    top = min(node for node in touched if touching <= under[node]) if chunks else None
    looped = sorted(node for node in under[top] if under[node] & touching) if chunks else []
    before = [node for node in touched if not under[node] & touching]
    assert before + looped == list(range(count, count + len(before) + len(looped)))

    def size(node):
        return math.prod(chunks.get(label, extents[label]) for label in labels[node])

    def traffic(node):
        far = size(node) > PRICES["cached_elements"]
        return size(node) * PRICES["far_element_cycles" if far else "element_cycles"]

    pieces = {label: -(-extents[label] // chunk) for label, chunk in chunks.items()}
    live, peak, multiplications, cycles = set(), 0, 0, 0
    for node, pair in enumerate(merges, count):
        live |= {node, top} if node in looped else {node}
        peak = max(peak, sum(map(size, live - {root})))
        if node == top:
            live -= under[top] - {top}
        else:
            live -= {child for child in pair if node not in looped or child in looped}
        products = math.prod(extents[label] for label in touched[node])
        repeats = math.prod(pieces[x] for x in pieces.keys() - touched[node]) if node in looped else 1
        multiplications += products * repeats
        cycles += PRICES["step_cycles"] + products * PRICES["multiply_cycles"]
        cycles += sum(map(traffic, pair)) + 2 * traffic(node)
    figures = {
        "loop": range(len(before), len(before) + len(looped)),
        "slices": math.prod(pieces.values()),
        "multiplications": multiplications,
        "peak": peak,
        "largest": max(map(size, range(count, root)), default=0),
    }
    return figures if chunks else {**figures, "cycles": cycles}


def checked(network, **options):
    tree = search(*network, **PRICES, **options)
    assert all(1 <= chunk < network[2][label] for label, chunk in tree["chunks"].items())
    expected = recompute(network, tree["merges"], tree["chunks"])
    assert tree["loop"] == expected.pop("loop")
    assert {name: tree[name] for name in expected} == pytest.approx(expected, rel=1e-11)
    return tree


def every_sequence(live, made):
    if len(live) == 1:
        yield []
    for pair in itertools.combinations(live, 2):
        for rest in every_sequence([*(x for x in live if x not in pair), made], made + 1):
            yield [pair, *rest]


def random_merges(rng, count):
    live, merges = list(range(count)), []
    while len(live) > 1:
        merges.append((live.pop(rng.randrange(len(live))), live.pop(rng.randrange(len(live)))))
        live.append(count + len(merges) - 1)
    return merges


@pytest.mark.parametrize("count", range(1, 6))
def test_a_few_tensors_get_the_best_of_all_trees(count):
    rng = random.Random(count)
    for _ in range(15):
        network = random_network(rng, count)
        trees = every_sequence(list(range(count)), count)
        best = min(recompute(network, merges, {})["cycles"] for merges in trees)
        assert checked(network)["cycles"] == pytest.approx(best)


@pytest.mark.parametrize("limit", ["size_limit", "memory_limit"])
def test_hard_limits_are_met(limit):
    rng, sliced = random.Random(limit), 0
    figure = "largest" if limit == "size_limit" else "peak"
    for _ in range(150):
        network = random_network(rng, rng.randint(3, 24))
        bound = max(8, checked(network)[figure] // rng.choice([1, 2, 5, 30]))
        tree = checked(network, **{limit: bound})
        assert tree[figure] <= bound
        sliced += tree["slices"] > 1
    assert sliced > 30


def test_a_given_tree_keeps_its_sequence_when_it_fits():
    rng = random.Random(0)
    for count in range(1, 30):
        merges = random_merges(rng, count)
        assert checked(random_network(rng, count), merges=merges)["merges"] == merges
