# `einsum` and `einsum_scaled`.

from shapetools._einsum.foreign import foreign_einsum
from shapetools._einsum.masked import masked_einsum

# The defaults, so that a plain call is recognised by identity.
cdef object KEEP = "K", SAFE = "safe", ONE = 1, ZERO = 0, NO_POSITIONS = ()


def einsum(subscripts=None, /, *operands, out=None, dtype=None, order="K", casting="safe", optimize=True,
           alpha=1, beta=0, memory_limit=None, progress=None, semiring=None, conj=()):
    """Evaluate an Einstein summation, as `numpy.einsum` does, in an optimised order.

    Parameters
    ----------
    subscripts : str
        The labels of each operand's axes, as in ``"ij,jk->ik"``. In the sublist form, each operand is
        followed by a list of any hashable labels, and the output's may come last.
    *operands : array_like
    out : ndarray, optional
        The array to write and return. It may overlap an operand.
    dtype, order, casting
        As in NumPy.
    optimize : optional
        A path, a ``(name, size limit)`` pair, an opt_einsum optimiser or a cotengra tree. NumPy's other
        values change nothing.
    alpha, beta : number
        ``out = alpha * result + beta * out``. With ``beta=0``, `out` is not read.
    memory_limit : float, optional
        A hard bound on the working memory, in bytes. ``math.inf`` lifts the default one.
    progress : callable, optional
        Called with ``(done, total)`` a few times a second, and last with ``done == total``.
    semiring : {"max-plus", "min-plus", "log"}, optional
        Add the operands in place of multiplying them, and reduce with `maximum`, `minimum` or `logaddexp`.
    conj : sequence of int
        The positions of the operands to conjugate.

    Returns
    -------
    ndarray or scalar

    Examples
    --------
    >>> st.einsum("ij,jk->ik", [[1, 2]], [[3], [4]])
    array([[11]])
    >>> st.einsum(np.array([1, 2]), ["row"], ["row", "row"])
    array([[1, 0],
           [0, 2]])
    """
    cdef Request request
    cdef tuple arrays = operands
    tokens, names = subscripts, None
    if type(subscripts) is not str:
        tokens, arrays, names = split_arguments((subscripts, *operands))
    if not _are_plain_arrays(items_of(arrays), len(arrays)):
        arrays = _as_arrays(arrays)
    if arrays is None or (out is not None and not cnp.PyArray_CheckExact(out) and _is_special(out)):
        return _einsum_elsewhere(
            (subscripts, *operands), out, alpha, beta,
            {"dtype": dtype, "order": order, "casting": casting, "optimize": optimize},
            {"memory_limit": memory_limit, "progress": progress, "semiring": semiring,
             "conj": None if conj is NO_POSITIONS else conj},
        )
    _start_request(&request, tokens, names, items_of(arrays), len(arrays))
    if dtype is not None or order is not KEEP or casting is not SAFE:
        _read_options(&request.options, dtype, order, casting)
    if optimize is not True:
        optimize = _read_optimize(&request, optimize)
    if memory_limit is not None:
        _read_limits(&request.options, memory_limit, 1)
    if progress is not None:
        _read_progress(&request, progress)
    if semiring is not None:
        _read_semiring(&request.options, semiring)
    if conj is not NO_POSITIONS:
        conj = _read_positions(conj, len(arrays), "conj")
        request.conjugated = <PyObject *>conj
    if out is not None:
        _set_output(&request, out)
    if alpha is ONE and beta is ZERO:
        return _run_forward(_find_compiled(&request), &request, None, None)
    request.options.flags |= _scaling(alpha, beta, out)
    if semiring is not None and request.options.flags & SCALING:
        raise ValueError(f"alpha and beta scale ordinary sums, so they cannot go with semiring={semiring!r}")
    return _run_forward(_find_compiled(&request), &request, alpha, beta)


cdef bint _is_special(array) except -1:
    return _is_foreign(array) or _is_masked(array)


cdef set _foreign_types(tuple arguments):
    return {type(argument) for argument in arguments if _is_foreign(argument)}


cdef object _einsum_elsewhere(tuple arguments, out, alpha, beta, dict numpys, dict ours):
    """For masked arrays, and those of other libraries. Of our own options, None means the default."""
    ours = {name: value for name, value in ours.items() if value is not None}
    foreign = _foreign_types((*arguments, out))
    if not foreign and "semiring" in ours:
        raise TypeError("a semiring takes no masked arrays; fill them with -inf, or with inf for 'min-plus'")
    if not foreign:
        return masked_einsum(einsum, arguments, out, alpha, beta, **numpys, **ours)
    if ours:
        raise TypeError(f"{', '.join(ours)} can be given for NumPy arrays only")
    return foreign_einsum(explain_einsum, arguments, foreign, out, alpha, beta, **numpys)


cdef int _scaling(alpha, beta, out) except -1:
    for name, scale in (("alpha", alpha), ("beta", beta)):
        if not np.isscalar(scale) or isinstance(scale, (str, bytes)):
            raise TypeError(f"{name} must be a number, not {type(scale).__name__}")
    if beta != 0 and out is None:
        raise ValueError(f"beta={beta!r} scales the old values of out, so it needs an out")
    return HAS_ALPHA * bool(alpha != 1) | ACCUMULATES * bool(beta != 0) | HAS_BETA * bool(beta not in (0, 1))


def einsum_scaled(subscripts, /, *operands, dtype=None, optimize=True, memory_limit=None, progress=None):
    """Evaluate an einsum whose result may fit no float, as ``mantissa * 2**exponent``.

    Parameters
    ----------
    subscripts, *operands, dtype, optimize, memory_limit, progress
        As for `einsum`. Integers and bools are computed as float64.

    Returns
    -------
    mantissa : ndarray or scalar
        Its largest finite magnitude, among real and imaginary parts, is from 0.5 to 1, unless it is 0.
    exponent : int

    Examples
    --------
    >>> huge = np.full(2, 2.0**600)
    >>> st.einsum_scaled("i,i,i->", huge, huge, huge)
    (np.float64(0.5), 1802)
    """
    cdef Request request
    cdef Call call = _new_call(None, None)
    tokens, arrays, names = split_arguments((subscripts, *operands))
    arrays = _as_own_arrays(arrays, "einsum_scaled")
    _start_request(&request, tokens, names, items_of(arrays), len(arrays))
    _read_options(&request.options, dtype, None, SAFE)
    _read_limits(&request.options, memory_limit, 1)
    _read_progress(&request, progress)
    optimize = _read_optimize(&request, optimize)
    request.options.range = MANTISSA
    if dtype is not None and not (_is_number(np.dtype(dtype)) and is_inexact(_element_type(np.dtype(dtype)))):
        raise TypeError(f"a mantissa is floating or complex, not {np.dtype(dtype)}")
    cdef Compiled compiled = _find_compiled(&request)
    return _run_into(compiled, &request, &call).astype(compiled.dtype, copy=False), call.exponent
