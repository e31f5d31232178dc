# Keep from the bfloat16 dot product the values that it would get wrong.
#
# The instruction takes subnormal inputs for 0, flushes subnormal results and sets no status flag. So it runs
# only on a block in which no value, product or sum can be subnormal or overflow.

cdef extern from "narrow.h" nogil:
    ctypedef unsigned long long shorts "st_u16"  # or Cython would promote it to int
    shorts extreme_shorts "st_extreme_16"(shorts, shorts, bint greater)


# Of biased exponents. The last digit of a value is worth 2**(exponent - 134), and every sum is a multiple of
# the product of two such. A value is below 2**(exponent - 126), and a block's sum has under 2**19 terms.
cdef enum:
    LEAST_EXPONENTS = 2 * 134 - 126
    GREATEST_EXPONENTS = 2 * 126 + 127 - 19
    NOT_FINITE = 255


cdef struct Exponents:
    int least  # among the values that are not 0
    int greatest


cdef inline void _include(shorts *extremes, bits values) noexcept nogil:
    """The shift drops the sign, and subtracting 1 makes 0 the greatest."""
    cdef shorts sizes = <shorts>values << 1
    extremes[0] = extreme_shorts(extremes[0], sizes - 1, False)
    extremes[1] = extreme_shorts(extremes[1], sizes, True)


cdef Exponents _exponents(const Scan *scan, const char *corner) noexcept nogil:
    cdef shorts extremes[4]  # two pairs, which take turns
    cdef uint16_t lanes[VECTOR_BYTES]
    cdef const Span *span
    cdef const char *at
    cdef int64_t index, left
    cdef int least = 0xFFFF, greatest = 0
    extremes[1] = extremes[3] = <shorts>zero_bits()
    extremes[0] = extremes[2] = ~extremes[1]
    for span in scan.spans[:scan.span_count]:
        for index in range(scan.start_count):
            at, left = corner + span.offset + scan.starts[index], span.bytes
            while left >= 2 * VECTOR_BYTES:
                _include(extremes, load_bits(at))
                _include(extremes + 2, load_bits(at + VECTOR_BYTES))
                at, left = at + 2 * VECTOR_BYTES, left - 2 * VECTOR_BYTES
            while left > 0:
                _include(extremes, load_bytes(at, min(left, VECTOR_BYTES)))
                at, left = at + VECTOR_BYTES, left - VECTOR_BYTES
    store_bits(<char *>lanes, <bits>extreme_shorts(extremes[0], extremes[2], False))
    store_bits(<char *>lanes + VECTOR_BYTES, <bits>extreme_shorts(extremes[1], extremes[3], True))
    for index in range(VECTOR_BYTES // 2):
        least, greatest = min(least, lanes[index]), max(greatest, lanes[VECTOR_BYTES // 2 + index])
    return Exponents((least + 1) >> 8, greatest >> 8)


cdef void guard_range(const Call *head, char **data, bint accumulate, Prefetcher *prefetcher) noexcept nogil:
    cdef const GuardCall *call = <const GuardCall *>head
    cdef const Item *item
    cdef Exponents a, b
    cdef bint is_safe = True
    cdef int at
    for at in range(call.item_count):
        item = item_at(call.items, at, 2)
        a = _exponents(&call.a, data[call.a_operand] + item.inputs[0])
        b = _exponents(&call.b, data[3 - call.a_operand] + item.inputs[1])
        is_safe &= min(a.least, b.least) > 0 and a.least + b.least >= LEAST_EXPONENTS
        is_safe &= max(a.greatest, b.greatest) < NOT_FINITE and a.greatest + b.greatest <= GREATEST_EXPONENTS
    run_calls(call.fast if is_safe else call.careful, data, accumulate, prefetcher)
