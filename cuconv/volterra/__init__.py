"""Pruned Volterra series: terms, models made of them, and fitting. See docs/volterra.md."""

from cuconv._volterra.fit import fit
from cuconv._volterra.model import Model
from cuconv._volterra.terms import (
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
