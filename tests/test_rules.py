"""The positional rules against NumPy and PyTorch, and their three kinds of extent against each other."""

import itertools
import random
from functools import partial

import numpy as np
import pytest

import shapetools as st
from shapetools import Shape, ShapeError, Size

n, m, h = map(Size, "nmh")


def random_shape(rng, rank=None, extents=(0, 1, 1, 2, 2, 2, 3)):
    return tuple(rng.choices(extents, k=rng.randint(0, 3) if rank is None else rank))


# Each gives (our rule, the reference on arrays, the shapes).


def broadcast_case(rng):
    shapes = [random_shape(rng) for _ in range(rng.randint(1, 3))]
    return st.broadcast_shapes, lambda *arrays: np.broadcast_arrays(*arrays)[0], shapes


def matmul_case(rng):
    return st.matmul_shape, np.matmul, [random_shape(rng, rng.randint(0, 4)) for _ in range(2)]


def einsum_case(rng):
    terms = ["".join(rng.choices("abc", k=rng.randint(0, 3))) for _ in range(rng.randint(1, 3))]
    ellipsis = rng.choice(["", "..."])
    shapes = [
        random_shape(rng, len(term) + (rng.randint(0, 2) if ellipsis else 0), (1, 2, 2, 3)) for term in terms
    ]
    output = rng.choice(["", f"->{ellipsis}" + "".join(rng.sample("abc", rng.randint(0, 2)))])
    text = ",".join(ellipsis + term for term in terms) + output
    return partial(st.einsum_shape, text), partial(np.einsum, text), shapes


def reduce_case(rng):
    axis = rng.choice([None, rng.randint(-3, 3), tuple(rng.choices(range(-2, 3), k=rng.randint(0, 2)))])
    options = {"axis": axis, "keepdims": rng.random() < 0.5}
    return (
        partial(st.reduce_shape, **options),
        partial(np.sum, **options),
        [random_shape(rng, rng.randint(1, 4))],
    )


def reshape_case(rng):
    target = random_shape(rng, extents=(-1, -1, 0, 1, 2, 3, 4))
    return partial(st.reshape_shape, target=target), lambda array: array.reshape(target), [random_shape(rng)]


def concat_case(rng):
    axis, rank = rng.randint(-2, 2), rng.randint(1, 3)
    shapes = [random_shape(rng, rank - (rng.random() < 0.1)) for _ in range(rng.randint(1, 3))]
    return lambda *all: st.concat_shape(all, axis), lambda *all: np.concatenate(all, axis), shapes


def window_options(rng, count):
    ranges = {"stride": (1, 2, 3), "padding": (0, 1, 2), "dilation": (1, 1, 2)}
    return {name: random_shape(rng, count, choices) for name, choices in ranges.items()}


def conv_case(rng):
    torch = pytest.importorskip("torch")
    count, groups = rng.randint(1, 2), rng.randint(1, 2)
    options = {**window_options(rng, count), "groups": groups}
    shape = (2,) * rng.randint(0, 1) + (
        rng.choice([2, 2, 2, 3]) * groups,
        *random_shape(rng, count, range(1, 9)),
    )
    weight = (rng.choice([3, 4, 4]), 2, *random_shape(rng, count, range(1, 5)))
    convolve = getattr(torch.nn.functional, f"conv{count}d")
    return (
        partial(st.conv_shape, **options),
        lambda *arrays: convolve(*map(torch.from_numpy, arrays), **options),
        [shape, weight],
    )


def pool_case(rng):
    torch = pytest.importorskip("torch")
    window = random_shape(rng, 2, range(1, 6))
    options = {**window_options(rng, 2), "ceil_mode": rng.random() < 0.5}
    options["padding"] = [min(pad, width // 2) for pad, width in zip(options["padding"], window, strict=True)]
    if rng.random() < 0.2:
        del options["stride"]
    return (
        partial(st.pool_shape, window=window, **options),
        lambda array: torch.nn.functional.max_pool2d(torch.from_numpy(array), window, **options),
        [(2, 3, *random_shape(rng, 2, range(1, 10)))],
    )


def conv_transpose_case(rng):
    torch = pytest.importorskip("torch")
    count, groups = rng.randint(1, 2), rng.randint(1, 2)
    options = {**window_options(rng, count), "groups": groups}
    options["output_padding"] = random_shape(rng, count, (0, 0, 1))
    shape = (2,) * rng.randint(0, 1) + (
        rng.choice([2, 2, 2, 3]) * groups,
        *random_shape(rng, count, range(1, 6)),
    )
    weight = (2 * groups, 3, *random_shape(rng, count, range(1, 4)))
    convolve = getattr(torch.nn.functional, f"conv_transpose{count}d")
    return (
        partial(st.conv_transpose_shape, **options),
        lambda *arrays: convolve(*map(torch.from_numpy, arrays), **options),
        [shape, weight],
    )


def like_numpy(rule, function, shapes, *arguments):
    return lambda *all: rule(*all, *arguments), lambda *all: function(*all, *arguments), shapes


def random_axes(rng):
    return rng.choice([rng.randint(-2, 2), tuple(rng.sample(range(-2, 3), rng.randint(0, 3)))])


def transpose_case(rng):
    order = rng.choice([None, random_axes(rng), tuple(rng.sample([0, 1, -1], 3))])
    return like_numpy(st.transpose_shape, np.transpose, [random_shape(rng)], order)


def squeeze_case(rng):
    shape = random_shape(rng, rng.randint(1, 4), (1, 1, 1, 2))
    return like_numpy(st.squeeze_shape, np.squeeze, [shape], random_axes(rng))


def expand_dims_case(rng):
    return like_numpy(st.expand_dims_shape, np.expand_dims, [random_shape(rng)], random_axes(rng))


def stack_case(rng):
    axis, rank = rng.randint(-2, 2), rng.randint(0, 2)
    shapes = [random_shape(rng, rank + (rng.random() < 0.1)) for _ in range(rng.randint(1, 3))]
    return lambda *all: st.stack_shape(all, axis), lambda *all: np.stack(all, axis), shapes


def split_case(rng):
    where = rng.choice([rng.randint(1, 3), rng.choices(range(-4, 8), k=2)])
    axis, part = rng.randint(-1, 1), rng.randint(-1, 0) if isinstance(where, int) else rng.randint(0, 2)
    shape = random_shape(rng, rng.randint(1, 2), range(7))
    return lambda x: st.split_shapes(x, where, axis)[part], lambda x: np.split(x, where, axis)[part], [shape]


def pad_case(rng):
    layout = rng.choice([(), (1,), (2,), (3,), (1, 2), (2, 1), (2, 2), (3, 2)])
    widths = np.resize(rng.choices([-1, *range(9)], k=6), layout)
    shape = random_shape(rng, rng.randint(1, 3))
    return like_numpy(st.pad_shape, np.pad, [shape], rng.choice([widths, widths.tolist()]))


def tile_case(rng):
    return like_numpy(
        st.tile_shape,
        np.tile,
        [random_shape(rng, extents=(1, 2, 3))],
        random_shape(rng, extents=(-2, 1, 2, 2, 3, 3)),
    )


def tensordot_case(rng):
    axes = rng.choice(
        [rng.randint(0, 2), [rng.sample(range(3), rng.randint(1, 2)) for _ in range(2)], (-1, 0)]
    )
    return like_numpy(st.tensordot_shape, np.tensordot, [random_shape(rng) for _ in range(2)], axes)


CASES = [
    conv_transpose_case,
    transpose_case,
    squeeze_case,
    expand_dims_case,
    stack_case,
    split_case,
    pad_case,
    tile_case,
    tensordot_case,
    broadcast_case,
    matmul_case,
    einsum_case,
    reduce_case,
    reshape_case,
    concat_case,
    conv_case,
    pool_case,
]


def reference_shape(reference, shapes):
    try:
        return tuple(np.shape(reference(*map(np.zeros, shapes))))
    except (ValueError, RuntimeError, IndexError):
        return None


@pytest.mark.parametrize("make_case", CASES)
def test_known_extents_match_the_reference(make_case):
    rng = random.Random(0)
    accepted = 0
    for _ in range(600):
        rule, reference, shapes = make_case(rng)
        expected = reference_shape(reference, shapes)
        accepted += expected is not None
        for kind in (tuple, Shape, list):  # lists do not take the compiled route
            if expected is None:
                with pytest.raises(ShapeError, match=r"_shapes?: "):
                    rule(*map(kind, shapes))
            else:
                result = rule(*map(kind, shapes))
                assert (type(result), result) == (Shape, expected), (rule, shapes)
    assert 50 < accepted < 590


@pytest.mark.parametrize("make_case", CASES)
def test_hiding_extents_never_gives_a_wrong_one(make_case):
    rng = random.Random(1)
    values = {"n": 2, "m": 3}
    symbols = {2: n, 3: m, 4: 2 * n, 5: n + m, 6: 2 * m, 7: 2 * m + 1, 8: n**3, 9: m * m}
    for _ in range(600):
        rule, reference, shapes = make_case(rng)
        if (expected := reference_shape(reference, shapes)) is None:
            continue
        stand_in = rng.choice([lambda _: None, lambda extent: symbols.get(extent, extent)])
        hidden = [
            [stand_in(extent) if rng.random() < 0.4 else extent for extent in shape] for shape in shapes
        ]
        result = rule(*hidden)
        assert isinstance(result, Shape) != any(isinstance(extent, Size) for extent in result)
        for ours, theirs in zip(result, expected, strict=True):
            assert Size(ours).evaluate(values) == theirs or (ours == -1 and stand_in(2) is None), (
                rule,
                hidden,
            )


@pytest.mark.parametrize(
    ("extents", "expected"),
    [
        ((None, 1), -1),
        ((-1, 5), 5),
        ((None, 0), 0),
        ((n, 1), n),
        ((n, 5, 1), 5),
        ((n, None), n),
        ((n + 1, 1 + n), n + 1),
        ((n, m), ShapeError),
        ((n, n + 1), ShapeError),
        ((n, m, 5), ShapeError),
        ((2 * n, 5), ShapeError),
    ],
)
def test_broadcasting_ignores_argument_order(extents, expected):
    einsum = partial(st.einsum_shape, ",".join("i" * len(extents)) + "->i")
    for ordered, rule in itertools.product(itertools.permutations(extents), [st.broadcast_shapes, einsum]):
        shapes = [(extent,) for extent in ordered]
        if expected is ShapeError:
            with pytest.raises(ShapeError):
                rule(*shapes)
        else:
            assert rule(*shapes) == (expected,)


def test_a_torch_size_is_a_shape():
    assert st.broadcast_shapes(pytest.importorskip("torch").Size([9, 3]), 3) == Shape(9, 3)


def test_ways_to_write_a_shape():
    time = st.Dim("time", [3, 9])
    for shape in [
        np.array([9, 3]),
        [np.int8(9), Size(3)],
        "9 3",
        (time, "3"),
        iter((9, 3)),
    ]:
        assert st.broadcast_shapes(shape, 3) == Shape(9, 3)
    assert st.broadcast_shapes(["n", None], "2, 1, 1") == (2, n, -1)
    assert st.broadcast_shapes() == ()
    assert st.broadcast_shapes((1,) * 100, (2,)) == (1,) * 99 + (2,)
    assert st.einsum_shape((2, 3), [0, 700], (3, n), [700, 2]) == (2, n)


@pytest.mark.parametrize("shape", [(2.0,), (True,), {2, 3}, None, b"ab", st.NamedShape(N=2), "... 3"])
def test_what_is_not_a_shape(shape):
    with pytest.raises(TypeError, match=r"broadcast_shapes: .*operand 1"):
        st.broadcast_shapes((1,), shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: st.broadcast_shapes((2, 3), (1,), (4,)),
            "broadcast_shapes: axis 1 of operand 0 has extent 3, but axis 0 of operand 2 has extent 4",
        ),
        (
            lambda: st.einsum_shape("ij,jk", (2, 3), (4, 5)),
            "label 'j', axis 1 of operand 0 has extent 3, but",
        ),
        (lambda: st.einsum_shape("ii", (1, 3)), "extent 1, but axis 1 of operand 0 has extent 3"),
        (lambda: st.matmul_shape((2, n), (m, 5)), "extent n, but axis 0 of operand 1 has extent m"),
        (lambda: st.concat_shape([(2, 1), (2, 3)]), "extent 1, but axis 1 of operand 1 has extent 3"),
        (lambda: st.concat_shape([(2**62,), (2**62,)]), "int64"),
        (lambda: st.broadcast_shapes((2**63,)), "int64"),
        (lambda: st.broadcast_shapes((-2,)), "negative"),
        (lambda: st.broadcast_shapes((n - n - 1,)), "negative"),
        (lambda: st.broadcast_shapes((st.Dim("a", 3) - 4,)), "negative"),
        (lambda: st.broadcast_shapes(itertools.repeat(1)), "limit"),
        (lambda: st.reduce_shape((), 0), "no axis 0"),
        (
            lambda: st.reduce_shape(st.NamedShape([st.Dim("i")]), st.Dim("i")),
            "another axis with the same name",
        ),
        (lambda: st.einsum_shape("row col -> row", (2, 3)), r"6 labels.*shapetools\.contract"),
        (lambda: st.reshape_shape((None, 4), (3, 5)), "elements"),
        (lambda: st.reshape_shape((n, 4), (m, 4)), "elements"),
        (lambda: st.reshape_shape((n, 4), (n, 2)), "elements"),
        (
            lambda: st.reshape_shape((n, 384), (n, -1, 50)),
            r"384\*n elements leave a remainder when divided by 50\*n, the product of the other extents",
        ),
        (lambda: st.squeeze_shape((1, n)), "axis 1 of operand 0, of extent n, may or may not be 1"),
        (lambda: st.split_shapes((2 * n + 1,), 2), "not 2 equal parts"),
        (lambda: st.reshape_shape((2, 3), (-2,)), "mxnet=True"),
        (lambda: st.reshape_shape((2,), (0, 0), mxnet=True), "run out"),
        (lambda: st.reshape_shape((2,), (-4, 2), mxnet=True), "two extents"),
        (lambda: st.reshape_shape((6,), (-4, 4, -1), mxnet=True), "remainder"),
        (lambda: st.conv_shape((1, 3, 2), (8, 3, 5)), "axis 2 of operand 0 has extent 2 .* spans 5"),
        (lambda: st.conv_shape((1, 3, n), (8, 3, n + 1)), "spans n \\+ 1"),
        (lambda: st.conv_shape((1, 3, 9), (8, 3, 5), stride=0), "stride must be at least 1"),
        (lambda: st.conv_shape((1, 3, 9), (8, 3, 5), padding=-1), "padding must be at least 0"),
        (lambda: st.pool_shape((1, 3, 9, 9), 2, stride=(1, 1, 1)), "3 values"),
    ],
)
def test_messages(call, message):
    with pytest.raises(ShapeError, match=message):
        call()


@pytest.mark.parametrize(
    ("shape", "codes", "reverse", "expected"),
    [
        ((2, 3, 4), (4, 0, 2), False, (4, 3, 2)),
        ((2, 3, 4), (-3, -2), False, (6, 4)),
        ((2, 3, 4), (2, -4, -1, 3, -2), False, (2, 1, 3, 4)),
        ((2, 3, 4), (-2, 1, 1), False, (2, 3, 4, 1, 1)),
        ((10, 5, 4), (-1, 0), False, (40, 5)),
        ((10, 5, 4), (-1, 0), True, (50, 4)),
        ((None, 3, 4), (0, -1), False, (-1, 12)),
        ((None, 3, 4), (-3, 0), False, (-1, 4)),
        ((n, 6), (0, -4, -1, 2), False, (n, 3, 2)),
    ],
)
def test_mxnet_codes(shape, codes, reverse, expected):
    assert st.reshape_shape(shape, codes, mxnet=True, reverse=reverse) == expected


def test_symbolic_reshape_is_exact():
    heads = st.reshape_shape((n, m), (n, h, -1))
    assert st.reshape_shape(heads, (n, -1)) == (n, m)
    assert heads[2].evaluate(m=12, h=4) == 3
    with pytest.raises(ShapeError, match="remainder"):
        heads[2].evaluate(m=12, h=5)
    assert st.reshape_shape((n, None), (n, 3)) == (n, 3)
    assert st.reshape_shape((0, None), (-1, 3)) == (0, 3)


def test_symbolic_arguments():
    assert st.squeeze_shape((1, 2 * n, 1, 3)) == (2 * n, 3)
    assert st.split_shapes((n + m, 2), [n]) == ((n, 2), (m, 2))
    assert st.pad_shape((n, 3), {-1: (m, 1)}) == st.pad_shape((n, 3), [(0, 0), (m, 1)]) == (n, m + 4)
    assert st.tile_shape((n, 3), (m, h)) == (n * m, 3 * h)
    assert st.conv_transpose_shape((4, n), (4, 2, 3), stride=3, padding="same") == (2, 3 * n)


def test_paddings():
    image, weight = (1, 3, 10, n), (8, 3, 4, 3)
    assert st.conv_shape(image, weight, stride=3, padding="same") == (1, 8, 4, n.ceildiv(3))
    assert st.conv_shape(image, weight, padding="VALID") == (1, 8, 7, n - 2)
    assert st.conv_shape(image, weight, padding=[(1, 2), 1]) == (1, 8, 10, n)
    assert st.conv_shape(image, weight, stride=4, ceil_mode=True)[2] == 3
    assert st.pool_shape(image, 2) == (1, 3, 5, n // 2)


def test_a_long_chain_of_strided_layers_stays_flat():
    shape = (1, 3, n)
    for _ in range(1000):
        shape = st.conv_shape(shape, (3, 3, 3), stride=2, padding=1)
    assert shape[2] == n.ceildiv(2**1000)


def test_joining_many_symbols():
    parts = [Size(f"part{at}") for at in range(1000)]
    (total,) = st.concat_shape([(part,) for part in parts])
    assert total.evaluate(dict.fromkeys(parts, 2)) == 2000
