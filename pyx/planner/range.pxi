# Keep a result that fits its type, although something in the chosen order of contraction does not.
#
# A plain program looks at the floating-point status flags after each job. If they show that it has lost
# something, a scaled program runs in its place. There every intermediate is a mantissa, and one exponent
# for the whole of it. Scaling by a power of two is exact.

from libc.math cimport INFINITY, frexpl, ldexpl
from libc.stdint cimport INT64_MIN

from shapetools._kernels.elements cimport FLOAT32, FLOAT64, real_of
from shapetools._runtime.platform cimport FE_OVERFLOW


cdef extern from "<float.h>":
    const int FLT_MANT_DIG, DBL_MANT_DIG, LDBL_MANT_DIG, FLT_MAX_EXP, DBL_MAX_EXP, LDBL_MAX_EXP


ctypedef long double long_double

ctypedef fused real:
    float
    double
    long_double

cdef enum:
    LANES = 16  # running maxima, for the compiler to keep in vectors
    SUM_BITS = 64  # a sum has at most 2**62 terms, and a complex product two of its own

cdef int64_t EXPONENT_OF_ZERO = INT64_MIN // 4  # below any other, with room to add two


cdef long double _largest_of(const real *values, int64_t count) noexcept nogil:
    cdef real largest[LANES]
    cdef real size
    cdef int64_t at = 0
    cdef int lane
    for lane in range(LANES):
        largest[lane] = 0
    while at < count:
        for lane in range(LANES if at + LANES <= count else count - at):
            size = max(values[at + lane], -values[at + lane])
            size = size if size < <real>INFINITY else 0
            largest[lane] = size if size > largest[lane] else largest[lane]
        at += LANES
    for lane in range(1, LANES):
        largest[0] = max(largest[0], largest[lane])
    return largest[0]


cdef long double _largest(const Program *program, const char *data, int64_t size) noexcept nogil:
    """The largest finite magnitude among the real and imaginary parts in `size` bytes."""
    if real_of(program.accumulator) == FLOAT32:
        return _largest_of(<const float *>data, size // sizeof(float))
    if real_of(program.accumulator) == FLOAT64:
        return _largest_of(<const double *>data, size // sizeof(double))
    return _largest_of(<const long_double *>data, size // sizeof(long_double))


cdef inline int _by_type(const Program *program, int single, int double_, int extended) noexcept nogil:
    if real_of(program.accumulator) == FLOAT32:
        return single
    return double_ if real_of(program.accumulator) == FLOAT64 else extended


cdef inline int _max_exponent(const Program *program) noexcept nogil:
    return _by_type(program, FLT_MAX_EXP, DBL_MAX_EXP, LDBL_MAX_EXP)


cdef void _multiply(real *values, int64_t count, real factor) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        values[at] *= factor


cdef void _shift(const Program *program, char *data, int64_t size, int64_t bits) noexcept nogil:
    """Multiply by 2**bits, in several passes if the type cannot hold that factor."""
    cdef int64_t step, most = _max_exponent(program) - 2
    bits = min(max(bits, -3 * most), 3 * most)  # which already takes every number to zero or infinity
    while bits:
        step = bits % most or (most if bits > 0 else -most)  # the smallest first, so that only one rounds
        if real_of(program.accumulator) == FLOAT32:
            _multiply(<float *>data, size // sizeof(float), <float>ldexpl(1, step))
        elif real_of(program.accumulator) == FLOAT64:
            _multiply(<double *>data, size // sizeof(double), <double>ldexpl(1, step))
        else:
            _multiply(<long_double *>data, size // sizeof(long_double), <long_double>ldexpl(1, step))
        bits -= step


cdef int64_t _normalise(const Program *program, char *data, int64_t size, int top) noexcept nogil:
    """Bring the largest magnitude to just under 2**top. Returns the exponent that this takes out."""
    cdef long double largest = _largest(program, data, size)
    cdef int exponent
    if largest == 0:
        return EXPONENT_OF_ZERO
    frexpl(largest, &exponent)
    _shift(program, data, size, top - exponent)
    return exponent - top


cdef inline int64_t *_exponent_of(char *intermediate) noexcept nogil:
    return <int64_t *>(intermediate - EXPONENT_BYTES)


cdef void _normalise_intermediate(const Program *program, Rescaling rescaling, char **data, int count,
                                  int64_t size) noexcept nogil:
    """As high as a sum of products of two such can stand, which leaves the most room below."""
    cdef int64_t exponent = _normalise(program, data[0], size, (_max_exponent(program) - SUM_BITS) // 2 - 1)
    cdef int at
    for at in range(1, count if rescaling == NORMALISE_PRODUCT else 0):
        exponent += _exponent_of(data[at])[0]
    _exponent_of(data[0])[0] = max(exponent, EXPONENT_OF_ZERO)


cdef void _restore(const Program *program, Run *run, char *result, char *data, int64_t size) noexcept nogil:
    """Give an intermediate the result's exponent: 0, or the largest so far if the result keeps one."""
    cdef int64_t exponent = _exponent_of(data)[0]
    if program.mantissa_bytes:
        if exponent > run.exponent:
            if run.exponent > EXPONENT_OF_ZERO // 2:
                _shift(program, result, program.mantissa_bytes, run.exponent - exponent)
            run.exponent = exponent
        exponent -= run.exponent
    _shift(program, data, size, exponent)


cdef void _finish_mantissa(const Program *program, Run *run, char *result) noexcept nogil:
    if program.mantissa_bytes:
        run.exponent += _normalise(program, result, program.mantissa_bytes, 0)
    if run.exponent < EXPONENT_OF_ZERO // 2:
        run.exponent = 0


cdef inline bint _left_range(const Program *program, const Instruction *instruction, const char *output,
                             int64_t size) noexcept nogil:
    """An underflow beside much larger values is let pass: one exponent would save hardly more of them."""
    cdef int raised = take_range_flags() & instruction.fatal_flags
    if not raised or raised & FE_OVERFLOW:
        return raised
    cdef int digits = _by_type(program, FLT_MANT_DIG, DBL_MANT_DIG, LDBL_MANT_DIG)
    return _largest(program, output, size) < ldexpl(1, -digits)
