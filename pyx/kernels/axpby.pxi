# Scaling and adding packed blocks of sums: alpha and beta, and the joining of partial sums.

cdef inline void _load_scaled(vector *value, const char *at, const char *scale, Product kind, bint partial,
                              int count) noexcept nogil:
    cdef vector factor
    if vector in unvectored:
        splat(value, at, kind == COMPLEX)
    else:
        load(value, at, partial, count)
    if scale:
        splat(&factor, scale, kind == COMPLEX)
        multiply(value, factor, kind)


cdef inline void _axpby_vector(vector *value, Product kind, char *at, const char *alpha, const char *other,
                               const char *beta, bint partial, int count) noexcept nogil:
    cdef vector term
    _load_scaled(value, at, alpha, kind, partial, count)
    if other:
        _load_scaled(&term, other, beta, kind, partial, count)
        add(value, term, kind)
    if vector in unvectored:
        write_element(at, value[0], REAL, False)
    else:
        write_vector(at, value[0], kind, partial, count, False)


cdef inline void axpby(vector *value, Product product, char *values, const char *alpha, const char *others,
                       const char *beta, int64_t size) noexcept nogil:
    cdef char *end = values + size
    while values + sizeof(vector) <= end:
        _axpby_vector(value, product, values, alpha, others, beta, False, 0)
        values += sizeof(vector)
        others += sizeof(vector) if others else 0
    if values < end:
        _axpby_vector(value, product, values, alpha, others, beta, True, end - values)
