"""Where a downstream build finds the C header."""

from os.path import abspath, dirname, join


def get_include() -> str:
    """The directory of `shapetools.h`, for the `include_dirs` of a C or Cython extension."""
    return join(dirname(abspath(__file__)), "include")
