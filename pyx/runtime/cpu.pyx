"""What this CPU is: its features, its make and its caches."""

from libc.stdint cimport int64_t, uint32_t

import os


cdef extern from "cpu.h":
    void st_cpuid(int leaf, int part, uint32_t *registers)
    uint32_t st_saved_registers()
    bint st_has_arm_dot()
    int64_t st_cache_bytes(int level)


cdef enum:
    EAX, EBX, ECX, EDX

# The register files that the system must save, as bits of XCR0.
cdef enum:
    YMM = 0x06
    ZMM = 0xE6

# CPUID's leaf, subleaf, register and bit, and the registers that the feature needs.
X86_FEATURES = {
    "fma": (1, 0, ECX, 12, YMM),
    "f16c": (1, 0, ECX, 29, YMM),
    "avx2": (7, 0, EBX, 5, YMM),
    "avx512f": (7, 0, EBX, 16, ZMM),
    "avx512dq": (7, 0, EBX, 17, ZMM),
    "avx512bw": (7, 0, EBX, 30, ZMM),
    "avx512vl": (7, 0, EBX, 31, ZMM),
    "avx512_vnni": (7, 0, ECX, 11, ZMM),
    "avx512_bf16": (7, 1, EAX, 5, ZMM),
}


cdef list _cpuid(int leaf, int part):
    cdef uint32_t[4] registers = [0, 0, 0, 0]
    st_cpuid(leaf, part, registers)
    return registers


def features():
    """Those that a kernel may use, by the names that Linux gives them."""
    has_xgetbv = _cpuid(1, 0)[ECX] >> 27 & 1
    saved = st_saved_registers() if has_xgetbv else 0
    found = {"asimddp"} if st_has_arm_dot() else set()
    for name, (leaf, part, register, bit, needed) in X86_FEATURES.items():
        if _cpuid(leaf, part)[register] >> bit & 1 and saved & needed == needed:
            found.add(name)
    return found


def identity():
    """The vendor, family and model of an x86 CPU. Any other gives ("", 0, 0)."""
    words, signature = _cpuid(0, 0), _cpuid(1, 0)[EAX]
    vendor = b"".join([words[at].to_bytes(4, "little") for at in (EBX, EDX, ECX)]).rstrip(b"\0").decode()
    family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF)
    return vendor, family, (signature >> 4 & 0xF) | (signature >> 12 & 0xF0)


cdef str _read(str folder, str name):
    with open(os.path.join(folder, name)) as file:
        return file.read().strip()


def listed_cache_sizes(str folder):
    """The bytes of the data cache at each level that Linux lists in a CPU's `cache` folder."""
    sizes = {}
    for index in range(8):
        cache = os.path.join(folder, f"index{index}")
        try:
            if _read(cache, "type") != "Instruction":
                sizes[int(_read(cache, "level"))] = int(_read(cache, "size").removesuffix("K")) << 10
        except (OSError, ValueError):  # there are fewer, or the firmware gave no size
            continue
    return sizes


def cache_sizes():
    """The bytes of the data caches at levels 1 to 3; 0 where the system does not say."""
    sizes = [st_cache_bytes(level) for level in range(1, 4)]
    if min(sizes) > 0:
        return sizes
    listed = listed_cache_sizes("/sys/devices/system/cpu/cpu0/cache")  # musl, and glibc on Arm, do not know
    return [listed.get(level, max(size, 0)) for level, size in enumerate(sizes, 1)]
