"""First-class dims. Each row uses only those above it.

dtypes, conversion, memory   element types; reading the caller's objects; who can write to an array
labelled                     an array whose leading axes are dims, and how several line up
functions, padding           NumPy's functions, as if in a loop over the dims; leaving padding out of them
gather, indexing             binding and unbinding dims, and indexing by integer arrays
expression, deferral         an operation that is not computed yet; which ones are left so
blocks, summaries            reducing an expression a block at a time; rows that span several blocks
contraction, fusion          reducing it by einsum
reductions                   which of those routes a reduction takes
methods, array               `BoundArray`, the public face of either kind of value
comparison                   what a `Dim` does with bound arrays
"""

from shapetools._bound.comparison import DimArrays
from shapetools._inference.dim import Dim

Dim._arrays = DimArrays()
