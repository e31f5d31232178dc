"""The search for an order of contraction."""
