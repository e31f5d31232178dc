"""One step of an einsum: estimate a nest of loops, compile it, run it."""
