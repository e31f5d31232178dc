"""One configuration for each family of CPUs. pyx/kernels/machine.pxd says what the entries mean.

`python -m benchmarks.prices` fitted the prices. Zen 3's timings are in benchmarks/timings. Zen 5's were not
kept, so a change of the model needs that CPU to fit it again. Prices are in cycles for each vector or line,
so they carry over to other CPUs roughly, and the generic configuration takes Zen 5's.
"""

from typing import Any

Configuration = dict[str, Any]

ZEN5_PRICES: dict[str, Any] = {
    "events": {
        "multiply_add": 0.5,
        "load": 0.069,
        "split_load": 0.35,
        "store": 0.39,
        "partial_store": 0.81,
        "shuffle": 0.2,
        "tile": 8.9,
        "factor": 1.2,
        "element": 0.51,
        "block": 140,
        "run": 1,
        "vector": 1.9,
        "l2_line": 0.42,
        "spilled_line": 1.8,
        "l1_conflict": 0.72,
        "l2_conflict": 0.54,
        "tlb_miss": 0.22,
        "l3_wait": 0.61,
        "memory_wait": 14,
        "l3_line": 0.53,
        "memory_line": 8.9,
        "memory_run": 11,
        "prefetch": 1.7,
        "fork_join": 1200,
        "worker": 230,
        "shared_line": 19,
    },
    "exposed": 0.2,
    "exposed_unprefetched": 0.6,
}

ZEN3_PRICES: dict[str, Any] = {
    "events": {
        "multiply_add": 0.5,
        "load": 0.032,
        "split_load": 0.27,
        "store": 1.1,
        "partial_store": 2.3,
        "shuffle": 0.21,
        "tile": 9.3,
        "factor": 0.95,
        "element": 0.59,
        "block": 220,
        "run": 1.5,
        "vector": 1.7,
        "l2_line": 0.98,
        "spilled_line": 0.43,
        "l1_conflict": 0.39,
        "l2_conflict": 2,
        "tlb_miss": 0.54,
        "l3_wait": 1.2,
        "memory_wait": 10,
        "l3_line": 0.41,
        "memory_line": 6.6,
        "memory_run": 16,
        "prefetch": 3.2,
        "fork_join": 5200,
        "worker": 200,
        "shared_line": 89,
    },
    "exposed": 0.2,
    "exposed_unprefetched": 0.6,
}

# For CPUs that nobody has measured.
GENERIC: Configuration = {
    "name": "generic",
    "line_bytes": 64,
    "page_bytes": 4096,
    "cycles_per_second": 3e9,
    "kc_bytes": 4096,
    "l2_share": 0.5,
    "l3_share": 0.5,
    "streams_from": 1.5,
    "l2_line_slots": 4,
    "hardware_streams": 16,
    "prefetches_streams": True,
    "prefetches_panels": True,
    "saturating_share": 0.2,
    "blas_byte": 0.025,
    "thread_cycles": 8000,
    "prices": ZEN5_PRICES,
}

ZEN5 = GENERIC | {"name": "Zen 5", "cycles_per_second": 3.7e9, "l3_share": 0.7}

# Its hardware prefetch is best for a few long runs, and 16 of them are a fifth slower than 8. Prefetching
# panels costs a tile 4%.
ZEN3 = GENERIC | {
    "name": "Zen 3",
    "l3_share": 0.45,
    "l2_line_slots": 6,
    "hardware_streams": 8,
    "prefetches_streams": False,
    "prefetches_panels": False,
    "prices": ZEN3_PRICES,
}

# The vendor, family and models, as CPUID gives them.
KNOWN = [
    ("AuthenticAMD", 0x19, [*range(0x10), *range(0x20, 0x60)], ZEN3),
    ("AuthenticAMD", 0x1A, [*range(0x100)], ZEN5),
]


def configuration_for(vendor: str, family: int, model: int) -> Configuration:
    for known_vendor, known_family, models, configuration in KNOWN:
        if (vendor, family) == (known_vendor, known_family) and model in models:
            return configuration
    return GENERIC
