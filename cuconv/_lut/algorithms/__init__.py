"""A module for each lookup kernel, with its plans, their cost and their launches."""
