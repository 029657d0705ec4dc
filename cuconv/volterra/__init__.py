"""Pruned Volterra series: terms, models made of them, and fitting. See docs/volterra.md."""

from cuconv.volterra._fit import fit
from cuconv.volterra._model import Model
from cuconv.volterra._terms import (
    Term,
    generalized_memory_polynomial,
    memory_polynomial,
    triangular,
)

__all__ = [
    "Model",
    "Term",
    "fit",
    "generalized_memory_polynomial",
    "memory_polynomial",
    "triangular",
]
