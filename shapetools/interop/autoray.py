"""What autoray finds in shapetools, for hosts such as quimb and cotengra that reach a backend through it.

They take a backend to be a whole array library. Our arrays are NumPy's, so what we lack is NumPy's too.

Examples
--------
>>> import autoray
>>> autoray.do("abs", np.array([-1, 2]), like="shapetools")
array([1, 2])
"""

import autoray

__all__: list[str] = []


def numpy_fallback(name: str) -> object | None:
    """NumPy's function or submodule, with autoray's own conventions, or None."""
    try:
        found: object = getattr(autoray.get_namespace("numpy"), name)
    except ImportError:
        return None
    return found
