"""A module for each resampling kernel, with its plans, their cost and their launches."""
