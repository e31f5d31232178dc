"""Measuring what a call allocates."""

import tracemalloc


def peak_bytes(function):
    """The function's result, and the most memory that it had allocated at once."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
