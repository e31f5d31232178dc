"""Shape inference. Each row uses only those above it.

polynomial, division, evaluation, equations    the algebra, on plain tuples
expression_text, size                          one symbolic integer
shape_text                                     a symbolic shape as other programs print it
layout, ties, dim                              an axis: its ordered arithmetic and its size
extents, named_shape                           known, unknown and symbolic extents
rules, reshape, windows, named_rules, matching what an operation gives
"""
