"""The table of element types, from which the build fills in the templates beside it."""

from typing import NamedTuple


class Element(NamedTuple):
    name: str  # of its constant
    dtype: str  # NumPy's name
    kind: str  # as in NumPy: b, i, u, f or c
    c_type: str  # as it is stored; of one part, if it is complex
    accumulator: str = ""  # what its sums are kept in, if not itself
    real: str = ""  # of one part of a complex number
    decode: str = ""  # a function in casts.pxi from the stored form to a C number, if they differ
    encode: str = ""  # and back


# Integers wrap alike at any width or sign, so two accumulators serve them all.
ELEMENTS = [
    Element("BOOL", "bool", "b", "uint8_t"),
    Element("INT8", "int8", "i", "int8_t", "INT32"),
    Element("UINT8", "uint8", "u", "uint8_t", "INT32"),
    Element("INT16", "int16", "i", "int16_t", "INT32"),
    Element("UINT16", "uint16", "u", "uint16_t", "INT32"),
    Element("INT32", "int32", "i", "int32_t"),
    Element("UINT32", "uint32", "u", "uint32_t", "INT32"),
    Element("INT64", "int64", "i", "int64_t"),
    Element("UINT64", "uint64", "u", "uint64_t", "INT64"),
    Element("FLOAT16", "float16", "f", "uint16_t", "FLOAT32", decode="_from_half", encode="_to_half"),
    Element("BFLOAT16", "bfloat16", "f", "uint16_t", "FLOAT32", decode="_from_brain", encode="_to_brain"),
    Element("FLOAT32", "float32", "f", "float"),
    Element("FLOAT64", "float64", "f", "double"),
    Element("LONG_DOUBLE", "longdouble", "f", "long double"),
    Element("COMPLEX64", "complex64", "c", "float", real="FLOAT32"),
    Element("COMPLEX128", "complex128", "c", "double", real="FLOAT64"),
    Element("COMPLEX_LONG_DOUBLE", "clongdouble", "c", "long double", real="LONG_DOUBLE"),
]


def read(source: Element, part: int = 0) -> str:
    """The expression for one part of the value `source[at]`, in a cast."""
    if source.kind == "c":
        return f"source[2 * at + {part}]"
    return "(source[at] != 0)" if source.kind == "b" else f"{source.decode}(source[at])"


def converted(source: Element, target: Element) -> str:
    """The expression for what a cast stores, or for its real part."""
    value = read(source)
    if target.kind == "b":
        return f"({value} != 0) | ({read(source, 1)} != 0)" if source.kind == "c" else f"{value} != 0"
    if target.encode:
        return f"{target.encode}({value})"
    if source.kind in "fc" and target.kind in "iu":
        # C leaves a float outside the target's range undefined. Do what x86 does, on every CPU.
        bits = 64 if target.dtype in ("uint32", "int64", "uint64") else 32
        limit = f"TWO_TO_{bits - 1}"
        whole = f"<int{bits}_t>{value} if -{limit} <= {value} < {limit} else INT{bits}_MIN"
        if target.dtype == "uint64":
            whole = f"<uint64_t>{value} if 0 <= {value} < 2 * {limit} else <uint64_t>({whole})"
        value = f"({whole})"
    return f"<{target.c_type}>{value}"
