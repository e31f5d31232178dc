# Scaling and adding packed blocks of sums: alpha and beta, and the joining of partial sums.

cdef inline void _load_scaled(vector *value, const char *at, const char *scale, bint complex_, bint partial,
                              int count) noexcept nogil:
    cdef vector factor
    if vector in unvectored:
        splat(value, at, complex_)
    else:
        load(value, at, partial, count)
    if scale:
        splat(&factor, scale, complex_)
        multiply(value, factor, complex_)


cdef inline void _axpby_vector(vector *value, bint complex_, char *at, const char *alpha, const char *other,
                               const char *beta, bint partial, int count) noexcept nogil:
    cdef vector term
    _load_scaled(value, at, alpha, complex_, partial, count)
    if other:
        _load_scaled(&term, other, beta, complex_, partial, count)
        add(value, term)
    if vector in unvectored:
        write_element(at, value[0], False, False)
    else:
        write_vector(at, value[0], partial, count, False)


cdef inline void axpby(vector *value, Product product, char *values, const char *alpha, const char *others,
                       const char *beta, int64_t size) noexcept nogil:
    cdef char *end = values + size
    while values + sizeof(vector) <= end:
        _axpby_vector(value, product == COMPLEX, values, alpha, others, beta, False, 0)
        values += sizeof(vector)
        others += sizeof(vector) if others else 0
    if values < end:
        _axpby_vector(value, product == COMPLEX, values, alpha, others, beta, True, end - values)
