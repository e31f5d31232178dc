# What the micro-kernel does differently for inputs that are narrower than their sums.
#
# A lane of 32 bits may hold several terms, whose products one instruction adds to the lane's sum. And B may
# be narrower still than A, and widened as it is loaded, so that few rows need not pack it.

cdef extern from "narrow.h" nogil:
    enum:
        HAS_BYTE_DOT "ST_HAS_BYTE_DOT"
        HAS_BFLOAT16_DOT "ST_HAS_BFLOAT16_DOT"
        HAS_VNNI "ST_HAS_VNNI"
    const char *BYTE_DOT_FEATURE "ST_BYTE_DOT_FEATURE"
    const char *BFLOAT16_DOT_FEATURE "ST_BFLOAT16_DOT_FEATURE"

    kernel_fn kernel_if "st_kernel_if"(bint condition, kernel_fn)
    bits dot_int8 "st_dot_int8"(bits sums, bits a, bits b)
    bits dot_uint8 "st_dot_uint8"(bits sums, bits a, bits b)
    bits dot_int16 "st_dot_int16"(bits sums, bits a, bits b)
    bits dot_int16_vnni "st_dot_int16_vnni"(bits sums, bits a, bits b)
    bits dot_bfloat16 "st_dot_bfloat16"(bits sums, bits a, bits b)
    bits dot_bfloat16_in_float32 "st_dot_bfloat16_in_float32"(bits sums, bits a, bits b)
    bits load_bytes "st_load_bytes"(const char *at, int count)
    bits load_low "st_load_low"(const char *at, int count)
    bits load_bfloat16s "st_load_bfloat16s"(const char *at)
    bits extend "st_extend"(bits, int size, int new_size, bint is_signed)


ctypedef fused words:  # the vectors of sums that narrow inputs have
    ints
    floats


cdef enum Dot:
    NO_DOT  # one term to a lane
    INT8_DOT  # these two by the sign of A
    UINT8_DOT
    INT16_DOT
    INT16_VNNI  # the same in one instruction
    BFLOAT16_DOT
    BFLOAT16_PAIRS  # two multiply-adds of float32


# Constants, in each instance of the micro-kernel.
cdef struct Narrow:
    Dot dot
    int a_size  # 0 if the inputs are not narrow
    int b_size
    char b_kind  # as in NumPy


cdef inline Narrow not_narrow() noexcept nogil:
    return Narrow(NO_DOT, 0, 0, 0)


cdef inline Narrow new_narrow(Dot kind, ElementType a, ElementType b) noexcept nogil:
    return Narrow(kind, elements.size_of(a), elements.size_of(b), elements.element(b).kind)


cdef inline bint is_byte_dot(Dot kind) noexcept nogil:
    return kind == INT8_DOT or kind == UINT8_DOT


cdef void describe_narrow(Arithmetic *arithmetic, Dot kind, ElementType a, ElementType b) noexcept nogil:
    arithmetic.a_input, arithmetic.b_input, arithmetic.accumulator = a, b, elements.accumulator_of(a)
    arithmetic.may_flip_b = is_byte_dot(kind)
    if is_byte_dot(kind) and HAS_VNNI:
        arithmetic.b_input = elements.UINT8 if kind == INT8_DOT else elements.INT8


cdef inline bits load_narrow(Narrow narrow, const char *at, bint partial, int count,
                             bits flip) noexcept nogil:
    """A vector of B. `count` is in bytes of the result."""
    cdef unsigned factor = narrow.a_size // narrow.b_size
    if factor > 1 and narrow.b_kind == b"f" and not partial:
        return load_bfloat16s(at)
    cdef bits raw = load_bytes(at, count // factor) if partial else load_low(at, VECTOR_BYTES // factor)
    if factor == 1:
        return <bits>(<ints>raw ^ <ints>flip) if is_byte_dot(narrow.dot) else raw
    raw = extend(raw, narrow.b_size, narrow.a_size, narrow.b_kind == b"i")
    return <bits>(<ints>raw << 16) if narrow.b_kind == b"f" else raw


cdef inline bits dot(Dot kind, bits sums, bits a, bits b) noexcept nogil:
    if kind == INT8_DOT:
        return dot_int8(sums, a, b)
    if kind == UINT8_DOT:
        return dot_uint8(sums, a, b)
    if kind == INT16_DOT:
        return dot_int16(sums, a, b)
    if kind == INT16_VNNI:
        return dot_int16_vnni(sums, a, b)
    return dot_bfloat16(sums, a, b) if kind == BFLOAT16_DOT else dot_bfloat16_in_float32(sums, a, b)


cdef inline bits sign_bits(bint flips) noexcept nogil:
    cdef uint32_t word = <uint32_t>0x80808080 if flips else 0
    return splat_bits(<char *>&word, 4)


cdef inline void _add_flipped_zeros(Dot kind, bits *sums, const char **rows, int64_t offset, bint partial,
                                    int count) noexcept nogil:
    cdef bits a
    cdef int row
    for row in range(MAX_MR):
        a = load_bytes(rows[row] + offset, count) if partial else load_bits(rows[row] + offset)
        sums[row] = dot(kind, sums[row], a, sign_bits(True))


cdef inline void _undo_flips(Dot kind, uint32_t *starts, const TileCall *call, Lanes lanes, const char *a,
                             const Row *rows) noexcept nogil:
    cdef const char *corners[MAX_MR]
    cdef bits sums[MAX_MR]
    cdef uint32_t parts[VECTOR_BYTES]
    cdef const Term *term
    cdef int64_t row, at, length = 4 * call.sum.whole, rest = length % VECTOR_BYTES
    for row in range(MAX_MR):
        corners[row], sums[row] = a + rows[min(row, call.mr - 1)].a, zero_bits()
    if lanes == K_LANES:
        for term in call.terms[:call.sum.whole]:
            _add_flipped_zeros(kind, sums, corners, term.a, False, 0)
        for term in call.terms[call.sum.whole:call.sum.whole + call.sum.tails]:
            _add_flipped_zeros(kind, sums, corners, term.a, True, call.sum.tail_bytes)
    elif call.has_contiguous_rows:
        for at in range(length // VECTOR_BYTES):
            _add_flipped_zeros(kind, sums, corners, at * VECTOR_BYTES, False, 0)
        if rest:
            _add_flipped_zeros(kind, sums, corners, length - rest, True, rest)
    else:
        for term in call.terms[:call.sum.whole]:
            _add_flipped_zeros(kind, sums, corners, term.a, True, 4)
    for row in range(MAX_MR):
        store_bits(<char *>parts, sums[row])
        starts[row] = 0
        for at in range(VECTOR_BYTES // 4):
            starts[row] -= parts[at]


cdef void undo_flips(Dot kind, uint32_t *starts, const TileCall *call, Lanes lanes, const char *a,
                     const Row *rows) noexcept nogil:
    """What the sums of each row must start from, if B's sign bits are flipped to suit the instruction.

    That moves each value of B by as much as it moves 0. So the sum gains the row times a column of those.
    """
    if kind == INT8_DOT:
        _undo_flips(INT8_DOT, starts, call, lanes, a, rows)
    else:
        _undo_flips(UINT8_DOT, starts, call, lanes, a, rows)
