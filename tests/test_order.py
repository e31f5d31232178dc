"""The search for a contraction tree, against brute force and figures recomputed from sets of labels."""

import functools
import itertools
import math
import random
import signal
import threading
from collections import Counter

import pytest

from benchmarks import network_cases as cases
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


def read_cycles(size):
    return size * PRICES["far_element_cycles" if size > PRICES["cached_elements"] else "element_cycles"]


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
        return read_cycles(size(node))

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
    assert {name: tree[name] for name in expected} == pytest.approx(expected, rel=1e-11)
    return tree


def every_sequence(live, made):
    if len(live) == 1:
        yield []
    for pair in itertools.combinations(live, 2):
        for rest in every_sequence([*(x for x in live if x not in pair), made], made + 1):
            yield [pair, *rest]


@pytest.mark.parametrize("count", range(1, 6))
def test_a_few_tensors_get_the_best_of_all_trees(count):
    rng = random.Random(count)
    for _ in range(15):
        network = random_network(rng, count)
        trees = every_sequence(list(range(count)), count)
        best = min(recompute(network, merges, {})["cycles"] for merges in trees)
        assert checked(network)["cycles"] == pytest.approx(best)


def least_cycles(network):
    """By trying every split of every set of tensors."""
    tensors, output, extents = network
    everything = frozenset(range(len(tensors)))

    @functools.cache
    def labels(members):
        outside = set(output).union(*(tensors[x] for x in everything - members))
        return outside.intersection(itertools.chain(*(tensors[x] for x in members)))

    @functools.cache
    def traffic(members):
        return read_cycles(math.prod(extents[label] for label in labels(members)))

    def split(left, right):
        products = math.prod(extents[label] for label in labels(left) | labels(right))
        cycles = PRICES["step_cycles"] + products * PRICES["multiply_cycles"] + 2 * traffic(left | right)
        return cycles + least(left) + least(right) + traffic(left) + traffic(right)

    @functools.cache
    def least(members):
        halves = (itertools.combinations(members, size) for size in range(1, len(members) // 2 + 1))
        return min((split(frozenset(x), members - set(x)) for x in itertools.chain(*halves)), default=0)

    return least(everything)


@pytest.mark.parametrize("count", range(6, 11))
def test_more_tensors_get_it_when_the_run_is_long(count):
    rng = random.Random(count)
    for _ in range(3):
        network = random_network(rng, count, extents=(40, 50, 90, 200))
        assert checked(network)["cycles"] == pytest.approx(least_cycles(network), rel=1e-9)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_a_few_tensors_among_many_unused_labels(count):
    tensors, output, extents = random_network(random.Random(count), count, extents=(40, 90))
    tree = checked((tensors, output, extents + [7] * 1000))
    assert tree["cycles"] == pytest.approx(checked((tensors, output, extents))["cycles"])


def test_the_figures_are_those_of_the_tree():
    rng = random.Random(0)
    for count in range(9, 90):
        checked(random_network(rng, count), effort=rng.choice([0, 0.01, 0.1]))


def depth_first_sequences(count, merges):
    """Every sequence of a tree's merges that finishes one child before it starts the other."""

    def walks(node):
        if node < count:
            return {()}
        pairs = itertools.product(*map(walks, merges[node - count]))
        return {(*a, *b, node) for pair in pairs for a, b in itertools.permutations(pair)}

    for walk in walks(2 * count - 2):
        numbers = {node: number for number, node in enumerate([*range(count), *walk])}
        yield [tuple(numbers[child] for child in merges[node - count]) for node in walk]


def test_children_run_in_the_order_of_least_peak():
    rng, choices = random.Random(0), 0
    for count in [*range(5, 14)] * 6:
        network = random_network(rng, count, extents=(5, 9, 20))
        tree = checked(network)
        peaks = {recompute(network, x, {})["peak"] for x in depth_first_sequences(count, tree["merges"])}
        assert tree["peak"] == pytest.approx(min(peaks), rel=1e-11)
        choices += len(peaks) > 1
    assert choices > 10


def test_a_long_chain_of_matrices_comes_near_the_best_brackets():
    network = cases.matrix_chain(60, 100, 3000)
    sides = network.extents

    @functools.cache
    def least(first, end):
        splits = range(first + 1, end)
        return min(
            (least(first, x) + least(x, end) + sides[first] * sides[x] * sides[end] for x in splits),
            default=0,
        )

    assert search(*network)["multiplications"] <= 1.05 * least(0, 60)


# Each needs another way to start, and each bound is twice the cost of an order that is plain to see.
@pytest.mark.parametrize(
    ("network", "multiplications"),
    [
        (cases.lattice(26, 30), 2 * 26 * 30 * 2**29),  # row by row
        (cases.boltzmann_machine(18, 40), 2 * 40 * 2**21),  # the wider layer, a unit at a time
        (cases.fourier_transform(24), 2 * 2**27),  # the product state, a qubit at a time
    ],
    ids=["lattice", "Boltzmann machine", "Fourier transform"],
)
def test_structured_networks_get_their_natural_orders(network, multiplications):
    effort = 0.01 if multiplications > 1e10 else 1
    for seed in range(3):
        tree = search(*network.shuffled(seed), effort=effort, element_cycles=0, far_element_cycles=0)
        assert tree["multiplications"] <= multiplications


def test_shuffling_the_tensors_changes_the_cost_little():
    cycles = [search(*cases.circuit(5, 6, 12).shuffled(seed))["cycles"] for seed in range(5)]
    assert max(cycles) < 1.5 * min(cycles)


@pytest.mark.parametrize("limits", [{}, {"memory_limit": 2**18}])
def test_threads_change_only_the_predicted_time(limits):
    network = cases.regular_graph(160)
    alone, *others = (search(*network, threads=threads, **limits) for threads in (1, 2, 2, 5))
    assert (alone["slices"] > 1) == bool(limits)
    for tree in others:
        assert tree["cycles"] < alone["cycles"]
        assert {**tree, "cycles": None} == {**alone, "cycles": None}


def test_the_search_follows_the_run_and_the_effort():
    small, large = (search(*cases.lattice(8, 9, bond=bond), threads=1) for bond in (2, 5))
    assert small["search_cycles"] < small["cycles"]
    assert 20 * small["search_cycles"] < large["search_cycles"] < large["cycles"] / 3
    hasty, patient = (search(*cases.regular_graph(300), effort=effort) for effort in (0.0001, 0.01))
    assert 30 * hasty["search_cycles"] < patient["search_cycles"] < 0.012 * 3e10
    assert patient["cycles"] < hasty["cycles"] / 2


@pytest.mark.parametrize(("limit", "figure"), [("size_limit", "largest"), ("memory_limit", "peak")])
def test_hard_limits_are_met(limit, figure):
    rng, sliced = random.Random(limit), 0
    for _ in range(150):
        network = random_network(rng, rng.randint(3, 24))
        bound = max(2, checked(network)[figure] // rng.choice([1, 2, 5, 30]))
        tree = checked(network, **{limit: bound})
        assert tree[figure] <= bound
        sliced += tree["slices"] > 1
    assert sliced > 30


def test_a_limit_that_no_plan_meets_gives_the_least_peak():
    rng = random.Random(0)
    for count in range(1, 40):
        network = random_network(rng, count)
        least = min(max(count - 2, 0), 2)
        assert checked(network, memory_limit=0)["peak"] == least
        assert checked(network, memory_limit=least)["peak"] == least


def test_limits_that_the_tree_meets_change_nothing():
    network = cases.regular_graph(150)
    free = search(*network)
    assert (
        search(*network, memory_limit=free["peak"], memory_goal=free["peak"], size_limit=free["largest"])
        == free
    )


def test_a_goal_is_met_only_where_that_costs_little():
    network = cases.lattice(8, 9, bond=5)
    free = search(*network, threads=1)
    near = search(*network, threads=1, memory_goal=free["peak"] / 2)
    assert near["peak"] <= free["peak"] / 2
    assert near["cycles"] <= 1.2 * free["cycles"]
    assert search(*network, threads=1, memory_goal=free["peak"] / 100)["merges"] == free["merges"]


@pytest.mark.parametrize(
    ("terms", "output", "extents"),
    [
        (["ab", "cbe", "ae"], "ac", {"a": 10**6, "b": 100, "c": 20, "e": 100}),
        (["ab", "cbe", "ae"], "c", {"a": 10**6, "b": 10, "c": 10**4, "e": 10**3}),
        (["wk"] * 4, "w", {"w": 88_001, "k": 12_000}),
    ],
)
def test_a_long_label_is_cut_into_long_chunks(terms, output, extents):
    network = cases.numbered(terms, output, extents=extents)
    free, tree = checked(network), checked(network, memory_goal=2**13)
    assert free["peak"] > 2**13 >= tree["peak"] > 2**11
    assert tree["multiplications"] == pytest.approx(free["multiplications"], rel=0.01)


def test_a_tight_limit_gets_a_tree_that_suits_slices():
    """A sweep is best without a limit, but each of its rows would need sliced labels of its own."""
    network = cases.lattice(24, 24)
    free, tight = (search(*network, effort=0.01, memory_limit=limit) for limit in (math.inf, 2**22))
    assert free["peak"] > 2**25
    assert tight["peak"] <= 2**22
    assert tight["multiplications"] < 8 * free["multiplications"]


MANY = {
    "chain": lambda count: cases.matrix_chain(count, 30, 40),
    "one label": lambda count: cases.Network([[0]] * count, [0], [1000]),
    "one label and pairs": lambda count: cases.numbered([["all", x // 2] for x in range(count)], extent=30),
    "strip": lambda count: cases.lattice(4, count // 4, bond=3),
}


@pytest.mark.parametrize("name", MANY)
def test_work_grows_near_linearly(name):
    few, many = (search(*MANY[name](count), threads=1) for count in (1000, 20_000))
    assert 0 < many["search_cycles"] < 20_000 * 20_000  # cycles for each tensor
    assert many["cycles"] < 40 * few["cycles"]


@pytest.mark.parametrize(
    "network",
    [
        cases.regular_graph(3000, 8),
        cases.Network([[x] for x in range(50)], list(range(50)), [2**62] * 50),
        cases.numbered(["abcdefgh", "ijklmnop", "qrstuvwx", "aiq"], "bcdefghjklmnoprstuvwx", 2**60),
    ],
    ids=["random graph", "outer product", "few tensors"],
)
@pytest.mark.parametrize("memory_limit", [math.inf, 2**20])
def test_astronomical_costs_stay_finite(network, memory_limit):
    tree = search(*network, effort=0.001, memory_limit=memory_limit)
    assert sorted(itertools.chain(*tree["merges"])) == list(range(2 * len(network.tensors) - 2))
    assert 1e250 < tree["multiplications"] < math.inf
    assert 1e250 < tree["cycles"] < math.inf
    assert tree["peak"] <= min(memory_limit, 1e300)


def test_another_thread_runs_and_a_signal_stops_an_endless_search(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored, in a background job
    request.addfinalizer(functools.partial(signal.signal, signal.SIGINT, inherited))
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        search(*cases.regular_graph(400), effort=1e9)
    timer.join()
