"""A module for each signal kernel, with its plans, their cost and their launches."""
