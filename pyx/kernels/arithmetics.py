"""The ways to multiply and add, and the kernels that the build instantiates for each."""

from typing import NamedTuple


class Arithmetic(NamedTuple):
    accumulator: str
    vector: str  # the type of its sums, in vectors.pxi
    product: str  # a `Product`, or LOG, which has kernels of its own
    slots: float  # of the vector unit that one multiply-add of vectors takes

    @property
    def name(self) -> str:
        return f"{self.accumulator}_{self.product}"

    @property
    def has_vectors(self) -> bool:
        return not self.vector.startswith("long_")

    @property
    def is_tropical(self) -> bool:
        return self.product in ("MAX_PLUS", "MIN_PLUS")

    @property
    def table(self) -> str:
        """Its field in `KernelTable`."""
        return self.product.lower() if self.is_tropical or self.product == "LOG" else "plain"

    def unrolled_inputs(self) -> list[int]:
        """The counts of inputs that have a loop kernel of their own."""
        return [1, 2, 3] if self.table == "plain" else [1, 2] if self.has_vectors else []

    def loop_lanes(self) -> list[str]:
        return ["NO_LANES", "K_LANES", "BATCH_LANES"] if self.has_vectors else ["NO_LANES"]

    def tile_lanes(self) -> list[str]:
        if not self.has_vectors or self.product == "LOG":
            return []
        return ["N_LANES"] if self.is_tropical else ["N_LANES", "K_LANES", "BATCH_LANES"]

    def largest_tile(self, lanes: str, registers: int) -> tuple[int, int, int]:
        """MR, NR and the highest MR of a flat tile, such that the sums and the loads fit the registers."""
        parts = 2 if self.product == "COMPLEX" else 1
        # Larger ones would gain little for their compile time.
        if self.vector not in ("floats", "doubles") or self.is_tropical:
            return (4, 2, 1) if lanes == "N_LANES" else (2, 2, 0)
        if lanes == "N_LANES":
            return 6 // parts, registers // 8, 2 // parts
        side = (4 if registers == 32 and lanes == "K_LANES" else 3) - (parts - 1)
        return side, side, 0

    def tiles(self, lanes: str, registers: int) -> list[tuple[int, int]]:
        mr, nr, flat_mr = self.largest_tile(lanes, registers)
        return [(m, n) for m in range(1, mr + 1) for n in range(1, 5 if m <= flat_mr else nr + 1)]


ARITHMETICS = [
    Arithmetic("BOOL", "bools", "REAL", 1),
    Arithmetic("INT32", "ints", "REAL", 1.5),
    Arithmetic("INT64", "longs", "REAL", 3),
    Arithmetic("FLOAT32", "floats", "REAL", 1),
    Arithmetic("FLOAT64", "doubles", "REAL", 1),
    Arithmetic("COMPLEX64", "floats", "COMPLEX", 2),
    Arithmetic("COMPLEX128", "doubles", "COMPLEX", 2),
    Arithmetic("LONG_DOUBLE", "long_double", "REAL", 8),
    Arithmetic("COMPLEX_LONG_DOUBLE", "long_complex", "COMPLEX", 40),
    Arithmetic("FLOAT32", "floats", "MAX_PLUS", 1.5),
    Arithmetic("FLOAT64", "doubles", "MAX_PLUS", 1.5),
    Arithmetic("LONG_DOUBLE", "long_double", "MAX_PLUS", 8),
    Arithmetic("FLOAT32", "floats", "MIN_PLUS", 1.5),
    Arithmetic("FLOAT64", "doubles", "MIN_PLUS", 1.5),
    Arithmetic("LONG_DOUBLE", "long_double", "MIN_PLUS", 8),
    Arithmetic("FLOAT32", "floats", "LOG", 10),
    Arithmetic("FLOAT64", "doubles", "LOG", 14),
    Arithmetic("LONG_DOUBLE", "long_double", "LOG", 150),
]
