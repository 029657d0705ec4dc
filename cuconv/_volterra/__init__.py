"""Volterra series: dense kernels, models of listed terms, and their fitting."""
