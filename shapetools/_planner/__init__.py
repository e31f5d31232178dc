"""From subscripts and an order of contraction to a program."""
