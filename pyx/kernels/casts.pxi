# The conversions that C's casts do not cover. Those of 16-bit floats work on the bits, so that they do not
# depend on the floating-point mode.

cdef extern from "<stdint.h>":
    const int32_t INT32_MIN
    const int64_t INT64_MIN
    const float TWO_TO_31 "0x1p31f"
    const float TWO_TO_63 "0x1p63f"
    const float SMALLEST_HALF "0x1p-24f"

cdef union Single:
    float value
    uint32_t word

cdef union Double:
    double value
    uint64_t word


cdef inline float _from_half(uint16_t half) noexcept nogil:
    cdef Single single, small
    cdef uint32_t size = half & 0x7FFF
    small.value = <int32_t>size * SMALLEST_HALF
    single.word = (size << 13) + ((255 - 31 if size >= 0x7C00 else 127 - 15) << 23)
    single.word = (small.word if size < 0x400 else single.word) | <uint32_t>(half & 0x8000) << 16
    return single.value


cdef uint16_t _to_half(double value) noexcept nogil:
    cdef Double given
    given.value = value
    cdef uint64_t sign = given.word >> 48 & 0x8000, size = given.word << 1 >> 1, one = 1
    cdef int64_t exponent = <int64_t>(size >> 52) - (1023 - 15)
    if exponent >= 31:
        return sign | (0x7E00 if size > <uint64_t>0x7FF << 52 else 0x7C00)
    cdef uint64_t digits = size & (one << 52) - 1 | one << 52
    cdef int dropped = min(42 + max(1 - exponent, 0), 63)
    digits = (digits + (one << dropped - 1) - 1 + (digits >> dropped & 1)) >> dropped  # to nearest even
    return sign | (max(exponent - 1, 0) << 10) + digits


cdef inline float _from_brain(uint16_t brain) noexcept nogil:
    cdef Single single
    single.word = <uint32_t>brain << 16
    return single.value


cdef inline uint16_t _to_brain(float value) noexcept nogil:
    cdef Single single
    single.value = value
    cdef uint32_t word = single.word, rounded = word + 0x7FFF + (word >> 16 & 1)
    return (word | 0x400000 if word & 0x7FFFFFFF > 0x7F800000 else rounded) >> 16


cdef void _widen_halves(const void *source, void *target, int64_t count) noexcept nogil:
    cdef int64_t at = 0, lanes = VECTOR_BYTES // 4
    while at + lanes <= count:
        store_bits(<char *>target + 4 * at, load_halves(<char *>source + 2 * at))
        at += lanes
    _cast_FLOAT16_to_FLOAT32(<char *>source + 2 * at, <char *>target + 4 * at, count - at)


cdef void _narrow_to_halves(const void *source, void *target, int64_t count) noexcept nogil:
    cdef int64_t at = 0, lanes = VECTOR_BYTES // 4
    while at + lanes <= count:
        store_halves(<char *>target + 2 * at, load_bits(<char *>source + 4 * at))
        at += lanes
    _cast_FLOAT32_to_FLOAT16(<char *>source + 4 * at, <char *>target + 2 * at, count - at)
