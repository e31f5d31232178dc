"""The operators behind `shapetools.interop.torch`."""
