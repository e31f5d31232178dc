"""The micro-kernels, packing and casts, compiled once for each instruction set."""
