# Scaling and adding packed blocks of sums: alpha and beta, and the joining of partial sums.

cdef inline void _load_scaled(vector *value, const char *at, const char *scale, bint complex_) noexcept nogil:
    cdef vector factor
    if vector in unvectored:
        splat(value, at, complex_)
    else:
        load(value, at, False, 0)
    if scale:
        splat(&factor, scale, complex_)
        multiply(value, factor, complex_)


cdef void _blend(char *values, const char *alpha, const char *others, const char *beta, int64_t size,
                 vector *_vector, parts_t *_parts) noexcept nogil:
    cdef vector value, other
    cdef int64_t at = 0
    while at < size:
        _load_scaled(&value, values + at, alpha, parts_t is Two)
        if others:
            _load_scaled(&other, others + at, beta, parts_t is Two)
            add(&value, other)
        if vector in unvectored:
            write_element(values + at, value, False, False)
        else:
            write_vector(values + at, value, False, 0, False)
        at += sizeof(vector)


cdef inline void offer_blend(Arithmetic *arithmetic, vector *_vector, parts_t *_parts) noexcept nogil:
    cdef void (*blend)(char *, const char *, const char *, const char *, int64_t, vector *,
                       parts_t *) noexcept nogil
    blend = _blend
    arithmetic.blend = <blend_fn>blend
