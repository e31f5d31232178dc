"""Random mixes of einsum's options, each of which has its own tests elsewhere, against NumPy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapetools as st
from tests import semirings
from tests.jobs import compiled
from tests.random_einsums import (
    COMPLEXES,
    DTYPES,
    LAYOUTS,
    REALS,
    Case,
    assert_same,
    pick,
    random_array,
    random_case,
    random_network,
)

WRITABLE = [layout for layout in LAYOUTS if layout != "broadcast"]
FLOATS = REALS + COMPLEXES
PRODUCTS = [
    "ij,jk->ik", "ij,kj->ki", "bij,bjk->bik", "ijb,jkb->ikb", "bij,bj->bi", "ij,jk,kl->il", "ij,j->i",
    "bij,jk,bkl->bil", "ij,jk,ik->i", "bi,ijk,bj->bk", "ijk->kji", "ij,ik,il->jkl", "bij,bkj,bkl->bil",
]  # fmt: skip


def product_case(rng, iterations, dtypes):
    """The forms that have kernels of their own, which `random_case` seldom draws."""
    inputs, output = pick(rng, PRODUCTS).split("->")
    extents, left = {}, iterations
    for label in rng.permutation(sorted(set(inputs) - {","})):
        extents[label] = max(1, min(left, pick(rng, [2, 3, 4, 8, 17, 33, 64, 100, 130, 300, 1100])))
        left //= extents[label]
    common, terms = pick(rng, dtypes), inputs.split(",")
    kinds = [common if rng.random() < 0.75 else pick(rng, dtypes) for _ in terms]
    pairs = zip(terms, kinds, strict=True)
    operands = [
        random_array(rng, [extents[x] for x in term], kind, pick(rng, LAYOUTS)) for term, kind in pairs
    ]
    if len(terms) == 2 and rng.random() < 0.1:
        return Case(["ij", "kj"], "ik", [random_array(rng, (pick(rng, [5, 40, 130]), 70), common)] * 2)
    return Case(terms, output, operands)


def draw_case(rng, iterations, dtypes):
    kind = rng.random()
    if kind < 0.1:
        case = random_network(rng, pick(rng, dtypes))
    else:
        case = (product_case if kind < 0.55 else random_case)(rng, iterations, dtypes)
    if case.output and rng.random() < 0.15 and np.prod(result_shape(case)) < 2000:
        label = pick(rng, case.output)
        case.output = label + case.output if rng.random() < 0.5 else case.output + label
    return case


def result_shape(case):
    extents = {}
    for term, operand in zip(case.terms, case.operands, strict=True):
        for label, extent in zip(term, operand.shape, strict=True):
            extents[label] = extent if extents.get(label, 1) == 1 else extents[label]
    return [extents[label] for label in case.output]


def some_positions(rng, case):
    return [at for at in range(len(case.terms)) if rng.random() < 0.5]


def on_diagonal(values, term, shape):
    if not term:
        return np.asarray(values)
    result = np.zeros(shape, values.dtype)
    np.einsum(f"{term}->{''.join(dict.fromkeys(term))}", result)[...] = values
    return result


def expected(case, dtype, conj=()):
    operands = [x.conj() if at in conj and x.dtype.kind == "c" else x for at, x in enumerate(case.operands)]
    kept = "".join(dict.fromkeys(case.output))
    return on_diagonal(Case(case.terms, kept, operands).exact(dtype), case.output, result_shape(case))


def draw_limit(rng):
    return {"memory_limit": int(2 ** rng.uniform(13, 21))} if rng.random() < 0.35 else {}


def draw_out(rng, case, dtype):
    """An `out` of any layout. An operand may be moved into its memory."""
    out = random_array(rng, result_shape(case), dtype, pick(rng, WRITABLE))
    at = rng.integers(len(case.terms))
    operand = case.operands[at]
    if rng.random() < 0.3 and operand.dtype == out.dtype:
        memory = random_array(rng, [max(out.size, operand.size) + 1], dtype).astype(out.dtype)
        case.operands[at] = memory[1 : 1 + operand.size].reshape(operand.shape)
        out = memory[: out.size].reshape(out.shape)
    return out


def through_plan(rng, case, options, out):
    constants = some_positions(rng, case)
    plan = st.einsum_plan(case.subscripts, *case.operands, constants=constants, **options)
    if rng.random() < 0.3:
        plan = pickle.loads(pickle.dumps(plan))
    others = [x for at, x in enumerate(case.operands) if at not in constants]
    if rng.random() < 0.3:
        others = [x.copy("F") for x in others]
    way = rng.random()
    if way < 0.6:
        return plan(*others, out=out)
    with ThreadPoolExecutor(2) as executor:
        if way < 0.8 and plan.slices < 50:
            return plan(*others, out=out, executor=executor)
        list(executor.map(lambda _: plan(*others), range(2)))
    return plan(*others, out=out)


def call_somehow(rng, case, options, out):
    if rng.random() < 0.5:
        return through_plan(rng, case, options, out)
    return st.einsum(case.subscripts, *case.operands, out=out, **options)


def check_forward(rng, iterations):
    case = draw_case(rng, iterations, pick(rng, [DTYPES, FLOATS, ["int8", "uint8", "int16"]]))
    dtype = np.result_type(*case.operands)
    options = {"conj": some_positions(rng, case), "order": pick(rng, "KKCFA"), **draw_limit(rng)}
    if rng.random() < 0.3:
        dtype = options["dtype"] = np.result_type(dtype, pick(rng, [*FLOATS, "int32"]))
    out = None
    if rng.random() < 0.5:
        out = draw_out(rng, case, dtype if rng.random() < 0.7 else np.result_type(dtype, pick(rng, FLOATS)))
        dtype = options.get("dtype", out.dtype)
    exact, context = expected(case, dtype, options["conj"]), (str(case), options)
    if dtype.kind != "b" and rng.random() < 0.4:
        scales = [0, 1, 2, 3] + [-1] * (dtype.kind != "u") + [1j, 1 - 1j] * (dtype.kind == "c")
        alpha, beta = pick(rng, scales), 0 if out is None else pick(rng, scales)
        if beta and not np.can_cast(out.dtype, dtype):
            beta = 0
        exact = np.asarray(alpha * exact + (beta * out.astype(exact.dtype) if beta else 0))
        got = st.einsum(case.subscripts, *case.operands, out=out, alpha=alpha, beta=beta, **options)
    else:
        got = call_somehow(rng, case, options, out)
    if out is not None:
        assert got is out
        exact, dtype = exact.astype(dtype).astype(exact.dtype), out.dtype
    assert_same(got, exact, dtype, context)


def check_semiring(rng, iterations):
    case = draw_case(rng, min(iterations, 300_000), REALS)
    options = {"semiring": pick(rng, list(semirings.SUMS)), **draw_limit(rng)}
    out = draw_out(rng, case, np.result_type(*case.operands)) if rng.random() < 0.5 else None
    exact = semirings.reference(options["semiring"], case.subscripts, *case.operands)
    got = call_somehow(rng, case, options, out)
    np.testing.assert_allclose(got, exact, rtol=1e-5, atol=1e-4, err_msg=f"{case} {options}")


def check_range(rng, iterations):
    """Powers of two that cancel in the result, but not in most intermediates."""
    case = draw_case(rng, iterations, ["float32", "complex64"])
    while len(case.terms) < 3:
        case = draw_case(rng, iterations, ["float32", "complex64"])
    dtype, options = np.result_type(*case.operands), draw_limit(rng)
    conj = some_positions(rng, case)
    exact, unconjugated = expected(case, dtype, conj), expected(case, dtype)
    sign = pick(rng, [1, -1])
    powers = rng.permutation([80 * sign, 80 * sign, -100 * sign] + [0] * (len(case.terms) - 3))
    case.operands = [np.asarray(x * np.float32(2.0**n)) for x, n in zip(case.operands, powers, strict=True)]
    scale, way = 2.0 ** (60 * sign), rng.random()
    out = random_array(rng, exact.shape, dtype, pick(rng, WRITABLE))
    if way < 0.2:
        mantissa, exponent = st.einsum_scaled(case.subscripts, *case.operands, **options)
        got, exact = mantissa * np.float64(2.0**exponent), unconjugated
    elif way < 0.5:
        exact = 2 * exact - out
        out *= np.float32(scale)
        got = st.einsum(case.subscripts, *case.operands, out=out, alpha=2, beta=-1, conj=conj, **options)
    else:
        got = call_somehow(rng, case, options | {"conj": conj}, pick(rng, [None, out]))
    tolerance = 1e-5 * np.abs(exact).max(initial=0)
    np.testing.assert_allclose(got / np.float64(scale), exact, atol=tolerance, err_msg=f"{case} {options}")


def expected_gradient(case, upstream, at):
    term, operand = case.terms[at], case.operands[at]
    kept = "".join(dict.fromkeys(term))
    shape = dict(zip(term, operand.shape, strict=True))
    full = result_shape(Case(case.terms, kept, case.operands))
    others = [np.ones(full) if other == at else x.conj() for other, x in enumerate(case.operands)]
    terms = [kept if other == at else x for other, x in enumerate(case.terms)]
    total = Case([*terms, case.output], kept, [*others, upstream]).exact(complex)
    total = total.sum(tuple(axis for axis, label in enumerate(kept) if shape[label] == 1), keepdims=True)
    gradient = on_diagonal(total, term, operand.shape)
    return gradient if operand.dtype.kind == "c" else gradient.real


def check_gradients(rng, iterations):
    case = draw_case(rng, iterations // 4, pick(rng, [REALS, FLOATS]))
    dtype, options = np.result_type(*case.operands), draw_limit(rng)
    upstream = random_array(rng, result_shape(case), dtype, pick(rng, LAYOUTS))
    needs = [bool(rng.random() < 0.7) for _ in case.terms]
    accumulate, operands = rng.random() < 0.4, list(case.operands)
    buffers, exact = [], []
    for at, x in enumerate(case.operands):
        buffer = pick(rng, [None, random_array(rng, x.shape, x.dtype, pick(rng, WRITABLE))])
        if buffer is not None and rng.random() < 0.2:
            buffer = operands[at] = x.copy()
        buffers.append(buffer)
        old = buffer if accumulate and buffer is not None else 0
        exact.append(np.asarray(expected_gradient(case, upstream, at) + old) if needs[at] else None)
    keywords = {"needs": needs, "out": buffers, "accumulate": accumulate}
    if rng.random() < 0.5:
        gradients = st.einsum_backward(case.subscripts, upstream, *operands, **keywords, **options)
    else:
        result, pullback = st.einsum_vjp(
            case.subscripts, *operands, needs=pick(rng, [None, needs]), **options
        )
        assert_same(result, expected(case, dtype), dtype, case)
        gradients = pullback(upstream, **keywords)
    for gradient, right, x in zip(gradients, exact, case.operands, strict=True):
        if right is None:
            assert gradient is None
        else:
            assert_same(gradient, right, x.dtype, (str(case), options, needs, accumulate))


def run_mix(check, rng, iterations):
    """Returns False if the limit on memory was refused."""
    st.set_num_threads(pick(rng, [1, 2, 3, 8]))
    try:
        compiled(lambda: check(rng, iterations), pick(rng, [-1, -1, int(rng.integers(1, 12))]))
    except ValueError as error:
        if "memory_limit" not in str(error):
            raise
        return False
    return True


@pytest.mark.parametrize("check", [check_forward, check_semiring, check_range, check_gradients])
@pytest.mark.parametrize(("iterations", "count"), [(100, 100), (20_000, 100), (1_000_000, 15)])
def test_options_mix(check, iterations, count, rng):
    assert sum(run_mix(check, rng, iterations) for _ in range(count)) > 0.7 * count
