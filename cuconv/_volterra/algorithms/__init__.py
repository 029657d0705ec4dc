"""A module for each Volterra kernel, with its plans, their cost and their launches."""
