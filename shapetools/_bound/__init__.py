"""First-class dims. Each row uses only those above it.

labelled              an array whose leading axes are dims, and how several line up
indexing, functions   binding and unbinding dims; NumPy's functions, as if in a loop over the dims
product, fusion       a product that is not computed yet; its sum, without computing it
array                 `BoundArray`, the public face of either kind of value
"""
