# Casts between all kinds, over a packed block. They are C's casts, as NumPy's are.

cdef extern from "<stdint.h>":
    const int32_t INT32_MIN
    const int64_t INT64_MIN
    const float TWO_TO_31 "0x1p31f"
    const float TWO_TO_63 "0x1p63f"

cdef struct Bool:
    uint8_t byte
cdef struct Half:
    uint16_t bits
cdef struct Brain:
    uint16_t bits
cdef struct Complex64:
    float real, imag
cdef struct Complex128:
    double real, imag
cdef struct ComplexLong:
    long_double real, imag

ctypedef fused complex_t:
    Complex64
    Complex128
    ComplexLong

ctypedef fused real_t:
    float
    double
    long_double

ctypedef fused whole_t:
    Bool
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t

ctypedef fused source_t:
    Bool
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    Half
    Brain
    float
    double
    long_double
    Complex64
    Complex128
    ComplexLong

ctypedef fused target_t:
    Bool
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    Half
    Brain
    float
    double
    long_double
    Complex64
    Complex128
    ComplexLong


cdef inline float _from_half(uint16_t half) noexcept nogil:
    cdef uint32_t word = <uint32_t>(half & 0x7FFF) << 13
    cdef float value
    if half & 0x7C00 == 0x7C00:
        word |= 0x7F800000  # infinity and NaN
    memcpy(&value, &word, 4)
    value *= <float>5.192296858534828e33  # 2**112 moves the exponent to float32's bias, subnormals too
    return -value if half & 0x8000 else value


cdef inline uint16_t _to_half(double value) noexcept nogil:
    cdef int64_t word, exponent, sum_word
    cdef double size = fabs(value), step
    memcpy(&word, &value, 8)
    cdef uint16_t sign = word >> 48 & 0x8000
    if not size < 65520:
        return sign | (0x7C00 if size == size else 0x7E00)
    # Adding a number 2**42 times as large rounds to the half's last place, and leaves its digits at the end.
    exponent = max(word >> 52 & 0x7FF, 1023 - 14)
    word = exponent + 42 << 52
    memcpy(&step, &word, 8)
    size += step
    memcpy(&sum_word, &size, 8)
    return sign | (exponent - (1023 - 14) << 10) + (sum_word - word)


cdef inline float _from_brain(uint16_t brain) noexcept nogil:
    cdef uint32_t word = <uint32_t>brain << 16
    cdef float value
    memcpy(&value, &word, 4)
    return value


cdef inline uint16_t _to_brain(float value) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, &value, 4)
    return word >> 16 | 0x40 if value != value else (word + 0x7FFF + (word >> 16 & 1)) >> 16


@cython.infer_types(True)
cdef void _cast(source_t *source, target_t *target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(count):
        if source_t is Bool:
            value = <uint8_t>(source[at].byte != 0)
        elif source_t is Half:
            value = _from_half(source[at].bits)
        elif source_t is Brain:
            value = _from_brain(source[at].bits)
        elif source_t in complex_t:
            value = source[at].real
        else:
            value = source[at]

        if target_t is Half:
            target[at].bits = _to_half(value)
        elif target_t is Brain:
            target[at].bits = _to_brain(<float>value)
        elif target_t is Bool:
            target[at].byte = value != 0
            if source_t in complex_t:
                target[at].byte |= source[at].imag != 0
        elif target_t in complex_t:
            target[at].real, target[at].imag = value, 0
            if source_t in complex_t:
                target[at].imag = source[at].imag
        elif source_t in whole_t or target_t in real_t:
            target[at] = <target_t>value
        # C leaves a float outside the target's range undefined. Do what x86 does, on every CPU.
        elif sizeof(target_t) < 4 or target_t is int32_t:
            target[at] = <target_t>(<int32_t>value if -TWO_TO_31 <= value < TWO_TO_31 else INT32_MIN)
        elif target_t is uint64_t and 0 <= value < 2 * TWO_TO_63:
            target[at] = <target_t>value
        else:
            target[at] = <target_t>(<int64_t>value if -TWO_TO_63 <= value < TWO_TO_63 else INT64_MIN)


cdef inline void _offer_cast(cast_fn *entry, source_t *_source, target_t *_target) noexcept nogil:
    cdef void (*cast)(source_t *, target_t *, Py_ssize_t) noexcept nogil
    cast = _cast
    entry[0] = <cast_fn>cast


cdef inline void _offer_casts_from(cast_fn *casts, source_t *source) noexcept nogil:
    _offer_cast(&casts[<int>BOOL], source, <Bool *>NULL)
    _offer_cast(&casts[<int>INT8], source, <int8_t *>NULL)
    _offer_cast(&casts[<int>UINT8], source, <uint8_t *>NULL)
    _offer_cast(&casts[<int>INT16], source, <int16_t *>NULL)
    _offer_cast(&casts[<int>UINT16], source, <uint16_t *>NULL)
    _offer_cast(&casts[<int>INT32], source, <int32_t *>NULL)
    _offer_cast(&casts[<int>UINT32], source, <uint32_t *>NULL)
    _offer_cast(&casts[<int>INT64], source, <int64_t *>NULL)
    _offer_cast(&casts[<int>UINT64], source, <uint64_t *>NULL)
    _offer_cast(&casts[<int>FLOAT16], source, <Half *>NULL)
    _offer_cast(&casts[<int>BFLOAT16], source, <Brain *>NULL)
    _offer_cast(&casts[<int>FLOAT32], source, <float *>NULL)
    _offer_cast(&casts[<int>FLOAT64], source, <double *>NULL)
    _offer_cast(&casts[<int>LONG_DOUBLE], source, <long_double *>NULL)
    _offer_cast(&casts[<int>COMPLEX64], source, <Complex64 *>NULL)
    _offer_cast(&casts[<int>COMPLEX128], source, <Complex128 *>NULL)
    _offer_cast(&casts[<int>COMPLEX_LONG_DOUBLE], source, <ComplexLong *>NULL)


cdef void _widen_halves(void *source, void *target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at = 0, lanes = VECTOR_BYTES // 4
    while at + lanes <= count:
        store_bits(<char *>target + 4 * at, load_halves(<char *>source + 2 * at))
        at += lanes
    _cast(<Half *>source + at, <float *>target + at, count - at)


cdef void _narrow_to_halves(void *source, void *target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at = 0, lanes = VECTOR_BYTES // 4
    while at + lanes <= count:
        store_halves(<char *>target + 2 * at, load_bits(<char *>source + 4 * at))
        at += lanes
    _cast(<float *>source + at, <Half *>target + at, count - at)


cdef void offer_casts(KernelTable *table) noexcept nogil:
    _offer_casts_from(table.casts[<int>BOOL], <Bool *>NULL)
    _offer_casts_from(table.casts[<int>INT8], <int8_t *>NULL)
    _offer_casts_from(table.casts[<int>UINT8], <uint8_t *>NULL)
    _offer_casts_from(table.casts[<int>INT16], <int16_t *>NULL)
    _offer_casts_from(table.casts[<int>UINT16], <uint16_t *>NULL)
    _offer_casts_from(table.casts[<int>INT32], <int32_t *>NULL)
    _offer_casts_from(table.casts[<int>UINT32], <uint32_t *>NULL)
    _offer_casts_from(table.casts[<int>INT64], <int64_t *>NULL)
    _offer_casts_from(table.casts[<int>UINT64], <uint64_t *>NULL)
    _offer_casts_from(table.casts[<int>FLOAT16], <Half *>NULL)
    _offer_casts_from(table.casts[<int>BFLOAT16], <Brain *>NULL)
    _offer_casts_from(table.casts[<int>FLOAT32], <float *>NULL)
    _offer_casts_from(table.casts[<int>FLOAT64], <double *>NULL)
    _offer_casts_from(table.casts[<int>LONG_DOUBLE], <long_double *>NULL)
    _offer_casts_from(table.casts[<int>COMPLEX64], <Complex64 *>NULL)
    _offer_casts_from(table.casts[<int>COMPLEX128], <Complex128 *>NULL)
    _offer_casts_from(table.casts[<int>COMPLEX_LONG_DOUBLE], <ComplexLong *>NULL)
    if CONVERTS_HALVES:
        table.casts[<int>FLOAT16][<int>FLOAT32] = _widen_halves
        table.casts[<int>FLOAT32][<int>FLOAT16] = _narrow_to_halves
