"""Shape inference. Each row uses only those above it.

polynomial, division, evaluation, bounds, equations   the algebra, on plain tuples
expression_text, size                                 one symbolic integer
shape_text                                            a symbolic shape, or a pattern
ties, system, assumptions                             the solver, and what a block of rules has assumed
layout, dim                                           an axis: its ordered arithmetic and its size
extents, named_shape                                  known, unknown and symbolic extents
rules, integer_rules, named_rules, reshape, windows,
indexing, axes                                        what an operation gives
integer_patterns, matching, recipes, named_einsum     `match_shapes` and `contract`
numpy_rules, stand_in                                 `eval_shape`
"""
