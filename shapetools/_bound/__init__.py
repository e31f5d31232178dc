"""First-class dims. Each row uses only those above it.

conversion, memory    reading the caller's objects as arrays; who can write to an array
labelled              an array whose leading axes are dims, and how several line up
functions, indexing   NumPy's functions, as if in a loop over the dims; binding and unbinding dims
padding               leaving out the padding of dims with per-entry lengths
expression, fusion    a product that is not computed yet; its sum, without computing it
reductions            which route a reduction takes
methods, array        `BoundArray`, the public face of either kind of value
comparison            what a `Dim` does with bound arrays
"""

from shapetools._bound.comparison import DimArrays
from shapetools._inference.dim import Dim

Dim._arrays = DimArrays()
