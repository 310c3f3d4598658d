"""Counts to numbers, in bits. NumPy only, so the same code runs on the driver and executors."""

from igspark.measures.impurity import entropy, gini

__all__ = ["entropy", "gini"]
