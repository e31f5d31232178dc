"""Where compiled extensions find the C interface."""

import os


def get_include() -> str:
    """Find the folder that holds `shapetools.h`, for an extension's `include_dirs`.

    Returns
    -------
    str

    Examples
    --------
    >>> import os
    >>> os.listdir(st.get_include())
    ['shapetools.h']
    """
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
