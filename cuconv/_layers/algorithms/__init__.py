"""A module for each layer kernel, with its plans, their cost and their launches."""
