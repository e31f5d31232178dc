# cython: language_level=3, freethreading_compatible=True
"""Using shapes from Cython."""

cimport shapetools as st
from libc.stdint cimport int64_t

st.st_import_shape_api()


def element_count(bytes text not None):
    """The size of the shape in `text`, worked out without the GIL."""
    cdef const char *characters = text
    cdef size_t length = len(text)
    cdef st.st_shape shape
    cdef st.st_parse_error error
    cdef st.st_status status
    cdef int64_t count = 0
    with nogil:
        st.st_shape_init(&shape)
        status = st.st_shape_parse(&shape, characters, length, &error)
        if status == st.ST_OK:
            status = st.st_shape_prod(&shape, 0, shape.ndim, &count)
        st.st_shape_clear(&shape)
    if status == st.ST_BAD_TEXT:
        raise ValueError(f"at byte {error.position}, {error.cause.decode()}")
    if status != st.ST_OK:
        raise ValueError(f"{text!r} has no size that is known and fits in int64")
    return count


def batched(int64_t batch, extents):
    """A `Shape` with a batch axis in front of `extents`."""
    cdef st.st_shape sample, result
    cdef int axis
    st.st_shape_init(&sample)
    st.st_shape_init(&result)
    try:
        st.st_shape_from_object(&sample, extents)
        check(st.st_shape_assign(&result, &batch, 1))
        for axis in range(sample.ndim):
            check(st.st_shape_append(&result, st.st_shape_values(&sample)[axis]))
        return st.st_shape_to_object(&result)
    finally:
        st.st_shape_clear(&sample)
        st.st_shape_clear(&result)


cdef int check(st.st_status status) except -1:
    if status == st.ST_NO_MEMORY:
        raise MemoryError
    if status != st.ST_OK:
        raise ValueError("too many axes")
    return 0
