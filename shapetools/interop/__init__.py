"""One module for each host library that needs any code. None is imported until it is asked for."""
