"""The ways to multiply inputs that are narrower than their sums, and the micro-kernels of each."""

from typing import NamedTuple

Tiles = dict[int, tuple[int, ...]]  # for each MR, every NR
NO_TILES: Tiles = {}


class Narrow(NamedTuple):
    name: str
    dot: str  # a `Dot`: how a lane's terms are multiplied and added
    a: str  # the element type in which the kernels read A
    b: str  # and B, which they widen to A's size
    slots: float  # of the vector unit that one multiply-add of vectors takes
    # With N_LANES and with K_LANES, for 16 registers and for 32. Only these sizes are built, to save time.
    n_tiles: tuple[Tiles, Tiles] = (NO_TILES, NO_TILES)
    k_tiles: tuple[Tiles, Tiles] = (NO_TILES, NO_TILES)
    condition: str = "True"  # under which it is built
    feature: str = '""'  # that the CPU must have, beyond the instruction set's
    careful: str = ""  # the arithmetic for values that this one would get wrong

    @property
    def vector(self) -> str:
        return "ints" if "INT" in self.a else "floats"

    @property
    def identifier(self) -> str:
        return self.name.replace(" ", "_")

    def tiles(self) -> dict[str, tuple[Tiles, Tiles]]:
        both = {"N_LANES": self.n_tiles, "K_LANES": self.k_tiles}
        return {lanes: tiles for lanes, tiles in both.items() if any(tiles)}

    def kernels(self) -> dict[tuple[str, int, int, bool], list[int]]:
        """By its lanes, MR, NR and whether it is contiguous: the counts of registers that each serves."""
        found: dict[tuple[str, int, int, bool], list[int]] = {}
        for lanes, choices in self.tiles().items():
            for registers, tiles in zip((16, 32), choices, strict=True):
                sizes = [(mr, nr, False) for mr, widths in tiles.items() for nr in widths]
                for size in sizes + [(*largest_of(tiles)[:2], True)] * (choices == GEMM):
                    found.setdefault((lanes, *size), []).append(registers)
        return found


def largest_of(tiles: Tiles) -> tuple[int, int, int]:
    """As the fields of `Microkernels`."""
    if not tiles:
        return 0, 0, 0
    mr = max(tiles)
    return mr, max(tiles[mr]), max((m for m in tiles if max(tiles[m]) > max(tiles[mr])), default=0)


GEMM = {6: (2, 1), 2: (2, 1), 1: (2, 1)}, {6: (4, 2, 1), 2: (4, 1), 1: (4, 1)}
DOTS = {3: (3, 1), 2: (4, 1), 1: (4, 1)}, {4: (4, 1), 2: (4, 1), 1: (4, 1)}
PAIR_DOTS = {2: (3, 1), 1: (4, 1)}, {4: (3, 1), 2: (4, 1), 1: (4, 1)}
FEW_ROWS = ({2: (4, 1), 1: (4, 1)},) * 2
PAIR_GEMM = NO_TILES, FEW_ROWS[1]  # only to stand in for the instruction
BYTES = {"condition": "HAS_BYTE_DOT", "feature": "BYTE_DOT_FEATURE"}

# The fastest first.
NARROW_ARITHMETICS = [
    Narrow("int8 dot", "INT8_DOT", "INT8", "INT8", 1, GEMM, DOTS, **BYTES),
    Narrow("uint8 dot", "UINT8_DOT", "UINT8", "UINT8", 1, GEMM, DOTS, **BYTES),
    Narrow("int16 VNNI", "INT16_VNNI", "INT16", "INT16", 1, GEMM, DOTS, "HAS_VNNI", "BYTE_DOT_FEATURE"),
    Narrow("int16 dot of int8", "INT16_DOT", "INT16", "INT8", 1.2, k_tiles=DOTS),
    Narrow("int16 dot of uint8", "INT16_DOT", "INT16", "UINT8", 1.2, k_tiles=DOTS),
    Narrow("int16 dot", "INT16_DOT", "INT16", "INT16", 1.2, GEMM, DOTS),
    Narrow("widened int8", "NO_DOT", "INT32", "INT8", 1.5, FEW_ROWS),
    Narrow("widened uint8", "NO_DOT", "INT32", "UINT8", 1.5, FEW_ROWS),
    Narrow("widened int16", "NO_DOT", "INT32", "INT16", 1.5, FEW_ROWS),
    Narrow(
        "bfloat16 dot", "BFLOAT16_DOT", "BFLOAT16", "BFLOAT16", 1, GEMM, DOTS,
        "HAS_BFLOAT16_DOT", "BFLOAT16_DOT_FEATURE", "bfloat16 pairs",
    ),
    Narrow("bfloat16 pairs", "BFLOAT16_PAIRS", "BFLOAT16", "BFLOAT16", 2.3, PAIR_GEMM, PAIR_DOTS),
    Narrow("widened bfloat16", "NO_DOT", "FLOAT32", "BFLOAT16", 1, DOTS, DOTS),
]  # fmt: skip
