cdef tuple compile_pattern(items)
cdef bint match_compiled(tuple patterns, list shapes, dict values) except -1
