"""Fits the rates of the cost model to the times of plans."""
