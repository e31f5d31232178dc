available_isas: tuple[str, ...]
isa: str
cache_sizes: tuple[int, int, int]
