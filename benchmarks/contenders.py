"""One way to run an einsum per library.

A contender takes the subscripts and arrays, and returns a call without arguments. Whatever a careful user
would do once, such as converting, finding a path or compiling, is done before that and not timed. A
contender raises ImportError if its library is missing, and NotImplementedError if it cannot do the case.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import shapetools as st

Call = Callable[[], Any]
Arrays = list[np.ndarray]
NAIVE_LOOP_LIMIT = 1e8  # past this, NumPy's single loop is slow to time and never the fastest


def _terms(subscripts: str) -> tuple[list[str], str]:
    inputs, output = subscripts.split("->")
    return inputs.split(","), output


def _naive_iterations(subscripts: str, arrays: Arrays) -> int:
    labels, extents = "".join(_terms(subscripts)[0]), [n for array in arrays for n in array.shape]
    return math.prod(dict(zip(labels, extents, strict=True)).values())


def _numpy_path(subscripts: str, arrays: Arrays) -> Any:
    return np.einsum_path(subscripts, *arrays, optimize=("optimal", 2**40))[0]


def numpy_plain(subscripts: str, arrays: Arrays) -> Call:
    if _naive_iterations(subscripts, arrays) > NAIVE_LOOP_LIMIT:
        raise NotImplementedError
    return partial(np.einsum, subscripts, *arrays)


def numpy_optimised(subscripts: str, arrays: Arrays) -> Call:
    return partial(np.einsum, subscripts, *arrays, optimize=_numpy_path(subscripts, arrays))


def opt_einsum_forward(subscripts: str, arrays: Arrays) -> Call:
    import opt_einsum

    return partial(opt_einsum.contract_expression(subscripts, *map(np.shape, arrays)), *arrays)


def torch_forward(subscripts: str, arrays: Arrays) -> Call:
    import torch

    if arrays[0].dtype == bool:
        raise NotImplementedError
    return partial(torch.einsum, subscripts, *map(torch.from_numpy, arrays))


def _compiled_by_jax(function: Callable[..., Any], arrays: Arrays) -> Call:
    """`function` takes `jax` and then the arrays."""
    import jax

    if not all(array.flags.c_contiguous for array in arrays):
        raise NotImplementedError  # JAX has no strided arrays
    jax.config.update("jax_enable_x64", True)
    compiled, on_device = jax.jit(partial(function, jax)), jax.device_put(arrays)
    return lambda: jax.block_until_ready(compiled(*on_device))


def jax_forward(subscripts: str, arrays: Arrays) -> Call:
    return _compiled_by_jax(lambda jax, *operands: jax.numpy.einsum(subscripts, *operands), arrays)


def tblis_forward(subscripts: str, arrays: Arrays) -> Call:
    import pytblis

    if arrays[0].dtype.char not in "fdFD":
        raise NotImplementedError
    return partial(pytblis.einsum, subscripts, *arrays, optimize=_numpy_path(subscripts, arrays))


def shapetools_backward(subscripts: str, arrays: Arrays, upstream: np.ndarray, copy: bool = False) -> Call:
    """The peers hold references to their operands, as ours does without `copy`."""
    return lambda: st.einsum_vjp(subscripts, *arrays, copy=copy)[1](upstream)


def numpy_backward(subscripts: str, arrays: Arrays, upstream: np.ndarray) -> Call:
    """As it is written by hand: one more einsum per operand."""
    terms, output = _terms(subscripts)
    if len(terms) == 1:
        raise NotImplementedError
    forward = numpy_plain if _naive_iterations(subscripts, arrays) < 5e4 else numpy_optimised
    calls = [forward(subscripts, arrays)]
    for at, term in enumerate(terms):
        swapped = f"{','.join([output, *terms[:at], *terms[at + 1 :]])}->{term}"
        calls.append(forward(swapped, [upstream, *arrays[:at], *arrays[at + 1 :]]))
    return lambda: [call() for call in calls][1:]


def torch_backward(subscripts: str, arrays: Arrays, upstream: np.ndarray) -> Call:
    import torch

    leaves, seed = [torch.from_numpy(x).requires_grad_() for x in arrays], torch.from_numpy(upstream)

    def both_passes() -> list[Any]:
        gradients = torch.autograd.grad(torch.einsum(subscripts, *leaves), leaves, seed)
        # A broadcast or lazily conjugated gradient has not been computed yet.
        return [x.contiguous() if 0 in x.stride() else x.resolve_conj() for x in gradients]

    return both_passes


def jax_backward(subscripts: str, arrays: Arrays, upstream: np.ndarray) -> Call:
    def both_passes(jax: Any, seed: Any, *operands: Any) -> tuple[Any, ...]:
        result, pullback = jax.vjp(partial(jax.numpy.einsum, subscripts), *operands)
        return *pullback(seed), result  # the result is returned, or it would not be computed

    return _compiled_by_jax(both_passes, [upstream, *arrays])


FORWARD: dict[str, Callable[..., Call]] = {
    "shapetools": lambda subscripts, arrays: partial(st.einsum, subscripts, *arrays),
    "numpy": numpy_plain,
    "numpy optimised": numpy_optimised,
    "opt_einsum": opt_einsum_forward,
    "torch": torch_forward,
    "jax": jax_forward,
    "tblis": tblis_forward,
}
BACKWARD: dict[str, Callable[..., Call]] = {
    "shapetools": shapetools_backward,
    "shapetools copying": partial(shapetools_backward, copy=True),
    "numpy": numpy_backward,
    "torch": torch_backward,
    "jax": jax_backward,
}


def checked_call(name: str, subscripts: str, arrays: Arrays, backward: bool) -> Call:
    """A contender's call, once it has been seen to give the right answer."""
    result = np.asarray(numpy_optimised(subscripts, arrays)())
    tolerance = 2e-2 if result.dtype == np.float16 else 1e-3
    if not backward:
        call = FORWARD[name](subscripts, arrays)
        np.testing.assert_allclose(np.asarray(call()).astype(result.dtype), result, rtol=tolerance)
        return call
    upstream = np.asarray(np.random.default_rng(1).random(result.shape), result.dtype)
    call = BACKWARD[name](subscripts, arrays, upstream)
    # The result is linear in each operand, so each operand dotted with its gradient gives the same number.
    for array, gradient in zip(arrays, call(), strict=False):
        np.testing.assert_allclose((array * np.asarray(gradient)).sum(), (upstream * result).sum(), tolerance)
    return call
