"""Compare random calls with NumPy. The tests run a few thousand; for more: `python -m tests.differential`."""

import argparse

import numpy as np
from ml_dtypes import bfloat16

import shapetools as st
from shapetools._contraction import job
from shapetools._einsum import functions
from shapetools._runtime import pool
from tests.random_einsums import (
    COMPLEXES,
    LAYOUTS,
    REALS,
    any_integers,
    assert_same,
    pick,
    random_array,
    random_case,
)

WRITEABLE_LAYOUTS = [layout for layout in LAYOUTS if layout != "broadcast"]
NATIVE_LAYOUTS = [layout for layout in LAYOUTS if layout != "swapped"]
LEAST_SCRATCH = 16 << 10  # a job may take this much under any limit


def check_forward(rng, iterations):
    case = random_case(rng, iterations)
    dtype = np.result_type(*case.operands)
    if rng.random() < 0.7:
        assert_same(st.einsum(case.subscripts, *case.operands), case.exact(dtype), dtype, case)
        return
    if rng.random() < 0.3:
        dtype = np.result_type(dtype, pick(rng, ["int32", "float32", "complex128"]))
    exact = case.exact(dtype)
    out = random_array(rng, exact.shape, dtype, pick(rng, WRITEABLE_LAYOUTS))
    alpha, beta = pick(rng, [(1, 0), (1, 1)] if dtype.kind == "b" else [(1, 0), (1, 1), (2, 0), (3, 2)])
    exact = np.asarray(alpha * exact + beta * out.astype(exact.dtype))
    assert st.einsum(case.subscripts, *case.operands, out=out, alpha=alpha, beta=beta) is out
    assert_same(out, exact, dtype, f"{case} out={out.dtype.str, out.strides} {alpha=} {beta=}")


def check_narrow(rng, iterations):
    """Two inputs that are narrower than their sums. Integers take their whole range."""
    is_float = rng.random() < 0.35
    dtypes = (
        [bfloat16] * 4 + ["float32", "int8"]
        if is_float
        else ["int8", "uint8"] * 3 + ["int16", "uint16", "bool"]
    )
    case = random_case(rng, iterations, dtypes, NATIVE_LAYOUTS if is_float else LAYOUTS, operand_counts=[2])
    for x in case.operands:
        if x.flags.writeable and x.dtype.kind in "iu" and not is_float:
            x[...] = any_integers(rng, x.shape, x.dtype)
    dtype = pick(rng, [bfloat16, "float32"] if is_float else ["int32", "int32", "uint32", "int16", "uint8"])
    result = st.einsum(case.subscripts, *case.operands, dtype=dtype, casting="unsafe")
    exact = np.einsum(case.subscripts, *(x.astype(np.int64) for x in case.operands))
    assert_same(result, np.asarray(exact), dtype, case)


def exact_gradient(case, index, upstream):
    """By the definition: the other factors' conjugates, summed onto a zeroed copy of the operand."""
    term, operand = case.terms[index], case.operands[index]
    labels = "".join(dict.fromkeys(x for x, extent in zip(term, operand.shape, strict=True) if extent != 1))
    terms = [case.output, *case.terms]
    factors = [upstream, *(np.conj(x) for x in case.operands)]
    factors[index + 1] = np.ones(operand.shape)
    gradient = np.zeros(operand.shape, np.complex128)
    positions = np.indices([operand.shape[term.index(label)] for label in labels], sparse=True)
    place = tuple(positions[labels.index(label)] if label in labels else 0 for label in term)
    gradient[place] = np.einsum(f"{','.join(terms)}->{labels}", *factors, dtype=np.complex128)
    return gradient if operand.dtype.kind == "c" else gradient.real


def check_backward(rng, iterations):
    case = random_case(rng, iterations, dtypes=REALS * 2 + COMPLEXES)
    dtype = np.result_type(*case.operands)
    result, pullback = st.einsum_vjp(case.subscripts, *case.operands)
    assert_same(result, case.exact(dtype), dtype, case)
    upstream = random_array(rng, np.shape(result), dtype, pick(rng, LAYOUTS))
    options, old = {}, [0] * len(case.operands)
    if rng.random() < 0.4:
        options["needs"] = [bool(rng.random() < 0.7) for _ in case.operands]
        options["out"] = [
            random_array(rng, x.shape, x.dtype, pick(rng, WRITEABLE_LAYOUTS)) if rng.random() < 0.7 else None
            for x in case.operands
        ]
        if rng.random() < 0.5:
            options["accumulate"] = True
            old = [0 if buffer is None else buffer.copy() for buffer in options["out"]]
    if rng.random() < 0.6:
        gradients = pullback(upstream, **options)
    else:
        gradients = st.einsum_backward(case.subscripts, upstream, *case.operands, **options)
    for index, (operand, gradient) in enumerate(zip(case.operands, gradients, strict=True)):
        if options and not options["needs"][index]:
            assert gradient is None
        else:
            exact = np.asarray(exact_gradient(case, index, upstream) + old[index])
            assert_same(gradient, exact, operand.dtype, f"gradient {index} of {case}")


def run(check, seeds, iterations):
    """Half of the calls take a strategy that the cost model would not, so that every kernel is reached."""
    threads, cores = st.get_num_threads(), pool.assume_cores(64)
    try:
        for seed in seeds:
            rng = np.random.default_rng(seed)
            st.set_num_threads(pick(rng, [1, 2, 3, 8, 64]))
            try:
                with job.watch(int(rng.integers(24)) if seed % 2 else -1) as jobs:
                    check(rng, iterations)
                assert all(x["scratch_bytes"] <= max(x["scratch_limit"], LEAST_SCRATCH) for x in jobs)
            except Exception as error:
                error.add_note(f"seed {seed}, {iterations} iterations")
                raise
    finally:
        st.set_num_threads(threads)
        pool.assume_cores(cores)
        functions.clear_cache()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="of small forward calls")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small", action="store_true", help="leave out the larger calls")
    arguments = parser.parse_args()
    sizes = [(3_000, 1), (100_000, 4), (2_000_000, 40)]
    total = 0
    for iterations, share in sizes[:1] if arguments.small else sizes:
        for check, part in [(check_forward, 1), (check_backward, 3), (check_narrow, 3)]:
            count = arguments.count // part
            run(check, range(arguments.seed, arguments.seed + count // share), iterations)
            total += count // share
    print(f"{total} random einsums agree with NumPy")


if __name__ == "__main__":
    main()
