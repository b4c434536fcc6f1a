"""Dtypes, exact conversion and the order of keys, in plain JAX."""
