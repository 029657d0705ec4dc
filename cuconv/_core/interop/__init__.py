"""Lets a public function take other libraries' arrays, and give back the same kind.

Everything behind `exchange.exchanges` sees only NumPy arrays and those of a `Device`.
"""
