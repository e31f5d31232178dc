# A vector as pieces of 16 bytes, each from its own row. A transposition that loads or stores them so needs
# only the shuffles within a piece, which are the cheapest on every CPU.

cdef extern from "simd.h" nogil:
    bits load_pieces "st_load_pieces"(const char *at, int64_t step)
    void store_pieces "st_store_pieces"(char *at, int64_t step, bits)
    bits zip_low "st_zip_low"(bits, bits)
    bits zip_high "st_zip_high"(bits, bits)
    char *opaque "st_opaque"(const char *)


cdef inline void transpose_pieces(bits *rows, int size) noexcept nogil:
    """Transpose the square of elements that each piece makes with the same piece of the next rows."""
    cdef bits low, high, next_low, next_high
    if size == 8:
        rows[0], rows[1] = evens(rows[0], rows[1], 8), odds(rows[0], rows[1], 8)
    elif size == 4:
        low, high = zip_low(rows[0], rows[1]), zip_high(rows[0], rows[1])
        next_low, next_high = zip_low(rows[2], rows[3]), zip_high(rows[2], rows[3])
        rows[0], rows[1] = evens(low, next_low, 8), odds(low, next_low, 8)
        rows[2], rows[3] = evens(high, next_high, 8), odds(high, next_high, 8)
