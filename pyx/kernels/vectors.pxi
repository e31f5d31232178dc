# Arithmetic on one vector of any working kind.
#
# Cython takes the vector types for plain numbers, so it passes their operators and casts on to C, where a
# cast keeps the bits. Complex numbers lie interleaved in a real vector, and functions take `complex_` as a
# constant. Long doubles have no vectors, and go one at a time.

cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES "ST_VECTOR_BYTES"
        REGISTERS "ST_REGISTERS"
        STORES_IN_PIECES "(ST_VECTOR_BYTES < 64)"
        CONVERTS_HALVES "ST_CONVERTS_HALVES"
        PICK_SIGNALS "ST_PICK_SIGNALS"

    ctypedef short bits "st_bits"
    ctypedef float floats "st_f32"
    ctypedef double doubles "st_f64"
    ctypedef unsigned char bools "st_u8"
    ctypedef unsigned int ints "st_u32"
    ctypedef unsigned long long longs "st_u64"

    kernel_fn by_registers "st_by_registers"(kernel_fn if_16, kernel_fn if_32)
    bint likely "st_likely"(bint)
    bits zero_bits "st_zero"()
    bits nonzero_bytes "st_nonzero_bytes"(bits)
    bits low_bits "st_low_bits"(bits)
    bits load_bits "st_load"(const char *at)
    bits load_some_bits "st_load_part"(const char *at, int count, int size)
    bits splat_bits "st_splat"(const char *at, int size)
    bits first_bits "st_load_first"(const char *at, int size)
    void store_bits "st_store"(char *at, bits)
    void store_some_bits "st_store_part"(char *at, bits, int count, int size)
    bits evens "st_evens"(bits, bits, int size)
    bits odds "st_odds"(bits, bits, int size)
    bits swap_pairs "st_swap_pairs"(bits, int size)
    bits less_bits "st_less"(bits, bits, int size)
    bits lanes_past "st_past"(int count)
    bits select_bits "st_select"(bits mask, bits, bits)
    bits pick_bits "st_pick"(bits, bits, int size, bint lesser)
    bits add_beside_pick "st_add_beside_pick"(bits, bits, int size)
    bits extreme_bits "st_extreme"(bits, bits, int size, bint lesser)
    bits load_halves "st_load_halves"(const char *at)
    void store_halves "st_store_halves"(char *at, bits)


ctypedef long double long_double
ctypedef long double complex long_complex

ctypedef fused vector:
    bools
    ints
    longs
    floats
    doubles
    long_double
    long_complex

ctypedef fused vectored:
    bools
    ints
    longs
    floats
    doubles

ctypedef fused unvectored:
    long_double
    long_complex


# What the lanes hold, beyond what their type says, and so how they multiply and add.
cdef enum Product:
    REAL
    COMPLEX
    MAX_PLUS  # real floats, whose product is their sum and whose sum is the greater
    MIN_PLUS


cdef inline bint is_tropical(Product kind) noexcept nogil:
    return kind == MAX_PLUS or kind == MIN_PLUS


cdef inline int element_size(vector *_, bint complex_) noexcept nogil:
    if vector in unvectored:
        return sizeof(vector)
    elif vector is bools:
        return 1
    elif vector is ints or vector is floats:
        return 8 if complex_ else 4
    else:
        return 16 if complex_ else 8


cdef inline void fill(vector *value, double number) noexcept nogil:
    """Every lane of a vector of real floats."""
    cdef float single = <float>number
    if vector is floats:
        value[0] = <vector>splat_bits(<char *>&single, 4)
    elif vector is doubles:
        value[0] = <vector>splat_bits(<char *>&number, 8)
    elif vector is long_double:
        value[0] = number


cdef inline void clear(vector *value, Product kind) noexcept nogil:
    """To the sum of no terms."""
    if is_tropical(kind):
        fill(value, INFINITY if kind == MIN_PLUS else -INFINITY)
    elif vector in unvectored:
        value[0] = 0
    else:
        value[0] = <vector>zero_bits()


cdef inline void from_bits(vector *value, bits raw) noexcept nogil:
    if vector is bools:
        value[0] = <vector>nonzero_bytes(raw)  # any byte but 0 is true
    elif vector not in unvectored:
        value[0] = <vector>raw


cdef inline void load(vector *value, const char *at, bint partial, int count) noexcept nogil:
    """A whole vector or, if `partial`, its first `count` bytes."""
    if partial:
        from_bits(value, load_some_bits(at, count, element_size(value, False)))
    else:
        from_bits(value, load_bits(at))


cdef inline void splat(vector *value, const char *at, bint complex_) noexcept nogil:
    if vector in unvectored:
        memcpy(value, at, sizeof(vector))
    else:
        from_bits(value, splat_bits(at, element_size(value, complex_)))


cdef inline void load_element(vector *value, const char *at, bint complex_) noexcept nogil:
    """Into the first lane, and perhaps others."""
    if vector in unvectored:
        splat(value, at, complex_)
    else:
        from_bits(value, first_bits(at, element_size(value, complex_)))


cdef inline void clear_past(vector *value, int count, Product kind) noexcept nogil:
    """Keep the lanes past `count` bytes, which were loaded as 0, out of a sum."""
    cdef vector zero
    if vector is floats or vector is doubles:
        if is_tropical(kind):
            clear(&zero, kind)
            value[0] = <vector>select_bits(lanes_past(count), <bits>zero, <bits>value[0])


cdef inline void add(vector *total, vector term, Product kind) noexcept nogil:
    if vector is floats or vector is doubles:
        if is_tropical(kind):
            total[0] = <vector>extreme_bits(<bits>term, <bits>total[0], 4 if vector is floats else 8,
                                            kind == MIN_PLUS)
            return
    elif vector is long_double:
        if is_tropical(kind):
            if term != term or (term < total[0] if kind == MIN_PLUS else term > total[0]):
                total[0] = term
            return
    if vector is bools:
        total[0] = <vector>(total[0] | term)
    else:
        total[0] = total[0] + term


cdef inline void multiply_add(vector *total, vector left, vector right, Product kind) noexcept nogil:
    """If PICK_SIGNALS, a tropical sum leaves out a term that is NaN, and raises FE_INVALID."""
    if vector is floats or vector is doubles:
        if is_tropical(kind):
            if PICK_SIGNALS:
                left = <vector>add_beside_pick(<bits>left, <bits>right, element_size(total, False))
                total[0] = <vector>pick_bits(<bits>left, <bits>total[0], element_size(total, False),
                                             kind == MIN_PLUS)
            else:
                add(total, <vector>(left + right), kind)
            return
    if vector is bools:
        total[0] = <vector>(total[0] | (left & right))
    else:
        total[0] = total[0] + left * right


cdef inline void signs(vector *pattern, int real, int imaginary) noexcept nogil:
    cdef float singles[2]
    cdef double doubles_[2]
    singles[0], singles[1], doubles_[0], doubles_[1] = real, imaginary, real, imaginary
    cdef const char *parts = <char *>singles if vector is floats else <char *>doubles_
    cdef int size = element_size(pattern, False)
    if vector is floats or vector is doubles:  # in a form that the compiler can reduce to a constant
        pattern[0] = <vector>evens(splat_bits(parts, size), splat_bits(parts + size, size), size)


cdef inline void spread_part(vector *part, vector value, bint imaginary) noexcept nogil:
    """One part of each complex number, in both of its lanes."""
    if vector is floats or vector is doubles:
        if imaginary:
            part[0] = <vector>odds(<bits>value, <bits>value, element_size(part, False))
        else:
            part[0] = <vector>evens(<bits>value, <bits>value, element_size(part, False))


cdef inline void swap_parts(vector *value) noexcept nogil:
    if vector is floats or vector is doubles:
        value[0] = <vector>swap_pairs(<bits>value[0], element_size(value, False))


cdef inline void conjugate(vector *value) noexcept nogil:
    cdef vector pattern
    if vector is long_complex:
        value[0] = value[0].conjugate()
    elif vector is floats or vector is doubles:
        signs(&pattern, 1, -1)
        value[0] = value[0] * pattern


cdef inline void multiply(vector *product, vector factor, Product kind) noexcept nogil:
    cdef vector real, imaginary, pattern
    if vector is bools:
        product[0] = <vector>(product[0] & factor)
    elif is_tropical(kind):
        product[0] = product[0] + factor
    elif vector is not floats and vector is not doubles:
        product[0] = product[0] * factor
    elif kind != COMPLEX:
        product[0] = product[0] * factor
    else:
        spread_part(&real, product[0], False)
        spread_part(&imaginary, product[0], True)
        signs(&pattern, -1, 1)
        product[0] = real * factor
        swap_parts(&factor)
        product[0] = product[0] + imaginary * pattern * factor


cdef inline void write_vector(char *at, vector value, Product kind, bint partial, int count,
                              bint accumulate) noexcept nogil:
    """Store a whole vector or, if `partial`, its first `count` bytes; or add them to what is there."""
    cdef vector old
    cdef bits raw
    if accumulate:
        load(&old, at, partial, count)
        add(&value, old, kind)
    if vector not in unvectored:
        raw = low_bits(<bits>value) if vector is bools else <bits>value
        if partial:
            store_some_bits(at, raw, count, element_size(&value, False))
        else:
            store_bits(at, raw)


cdef inline void write_element(char *at, vector value, Product kind, bint accumulate) noexcept nogil:
    """Store the first lane, or add it to what is there."""
    cdef vector old
    if accumulate:
        load_element(&old, at, kind == COMPLEX)
        add(&value, old, kind)
    if vector is bools:
        value = <vector>low_bits(<bits>value)
    memcpy(at, &value, element_size(&value, kind == COMPLEX))


cdef inline void _fold(vector *left, vector right, int size, Product kind) noexcept nogil:
    """Add each pair of neighbouring elements of `size` bytes: left's sums and right's, alternately."""
    cdef bits both
    if vector not in unvectored:
        both = <bits>left[0]
        left[0] = <vector>evens(both, <bits>right, size)
        add(left, <vector>odds(both, <bits>right, size), kind)


cdef inline void write_totals(char **targets, const vector *sums, int count, Product kind,
                              bint accumulate) noexcept nogil:
    """Add up the lanes of each of up to four sums, and write the totals. They share their shuffles."""
    cdef vector totals[4]  # ends with each total in order, as scalars
    cdef vector first = sums[0], second = sums[min(2, count - 1)], total
    cdef int at, level, size = element_size(&first, kind == COMPLEX)
    if size == VECTOR_BYTES:
        for at in range(count):
            totals[at] = sums[at]
    else:
        _fold(&first, sums[min(1, count - 1)], size, kind)
        _fold(&second, sums[min(3, count - 1)], size, kind)
        for level in range(1, 6):
            if size << level < VECTOR_BYTES:
                _fold(&first, second if level == 1 and count > 2 else first, size << level, kind)
        totals[0], totals[1] = first, second
    for at in range(count):
        splat(&total, <char *>totals + at * size, kind == COMPLEX)
        write_element(targets[at], total, kind, accumulate)
