# Exponentials and logarithms of vectors, to about one unit in the last place, for the log semiring.

ctypedef fused real:
    floats
    doubles
    long_double

ctypedef fused reals:
    floats
    doubles


cdef inline real constant(real like, double number) noexcept nogil:
    fill(&like, number)
    return like


cdef inline real pick(real value, real other, bint lesser) noexcept nogil:
    """The greater or the lesser; `other` if either is NaN."""
    if real is long_double:
        return value if (value < other if lesser else value > other) else other
    else:
        return <real>pick_bits(<bits>value, <bits>other, 4 if real is floats else 8, lesser)


cdef inline reals _exp_series(reals square, int first, int last) noexcept nogil:
    """The sum of x**(n - first) / n! over every other n from first to last."""
    cdef double factorial = 1
    cdef int n
    for n in range(2, last + 1):
        factorial *= n
    cdef reals total = constant(square, 1 / factorial)
    for n in range(last, first, -2):
        factorial /= n * (n - 1)
        total = total * square + constant(square, 1 / factorial)
    return total


cdef inline reals scaled_exp(reals x, int shift) noexcept nogil:
    """exp(x) * 2**shift, which must be a normal number."""
    # Adding this rounds to a whole number, and leaves that in the low bits.
    cdef reals rounder = constant(x, 1.5 * 2.0 ** (23 if reals is floats else 52) + shift)
    cdef reals rounded = x * constant(x, M_LOG2E) + rounder
    cdef reals power = rounded - rounder
    # The logarithm of 2 is in two parts, of which the first has few enough digits for an exact product.
    x = x - power * constant(x, 0.693145751953125)
    x = x - power * constant(x, 1.42860682030941723212e-6)
    cdef reals square = x * x
    cdef int degree = 7 if reals is floats else 13
    x = _exp_series(square, 1, degree) * x + _exp_series(square, 0, degree - 1)
    if reals is floats:
        return <reals>(<ints>x + (<ints>rounded << 23))
    else:
        return <reals>(<longs>x + (<longs>rounded << 52))


cdef inline reals scaled_log(reals x, int shift) noexcept nogil:
    """log(x / 2**shift), for a normal, positive x. For any other x it is some finite number."""
    cdef reals one = constant(x, 1), least = constant(x, M_SQRT1_2), power
    cdef reals whole = constant(x, 2.0 ** (23 if reals is floats else 52))  # its low bits count units
    cdef int n, last = 9 if reals is floats else 19
    # Take out the power of 2 that leaves x between `least` and twice that.
    if reals is floats:
        power = <reals>((<ints>x + <ints>one - <ints>least) >> 23)
        x = <reals>(<ints>x + <ints>one - (<ints>power << 23))
    else:
        power = <reals>((<longs>x + <longs>one - <longs>least) >> 52)
        x = <reals>(<longs>x + <longs>one - (<longs>power << 52))
    power = <reals>(<longs>power | <longs>whole)
    power = power - (whole + constant(x, shift + (127 if reals is floats else 1023)))
    x = (x - one) / (x + one)  # the logarithm is twice its inverse hyperbolic tangent
    cdef reals square = x * x, total = constant(x, 2.0 / last)
    for n in range(last - 2, 0, -2):
        total = total * square + constant(x, 2.0 / n)
    return power * constant(x, M_LN2) + x * total


cdef inline real weight(real term, real peak) noexcept nogil:
    """exp(term - peak), beside the peak's 1. What would be smaller than can matter, or NaN, is just tiny."""
    term = pick(<real>(term - peak), constant(term, -40 if real is floats else -100), False)
    if real is long_double:
        return expl(term)
    else:
        return scaled_exp(term, 0)


cdef inline real log_of_sum(real peak, real weights) noexcept nogil:
    """A peak that is not finite stays as it is."""
    if real is long_double:
        return peak + logl(weights)
    else:
        return peak + scaled_log(weights, 0)
