"""Imported first, so that a checkout without its compiled modules says how to get them."""

from importlib.machinery import PathFinder
from os.path import dirname, join

if PathFinder.find_spec("shape", [join(dirname(__file__), "_shape")]) is None:
    raise ImportError(
        f"shapetools was imported from {dirname(__file__)}, which has not been built for this Python. "
        "Run `pip install -e .` in the checkout, or leave the checkout to use an installed copy."
    )
