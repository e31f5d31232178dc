# Cython refuses to extend its built-in `tuple`. Declared as an external class, the same type can be extended
# by a class that adds no fields. The declaration hides the built-in one, so it has a file to itself.

cdef extern from "Python.h":
    ctypedef class builtins.tuple [object PyTupleObject, check_size ignore]:
        pass
