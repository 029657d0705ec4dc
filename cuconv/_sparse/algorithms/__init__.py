"""A module for each sparse kernel, with its plans, their cost and their launches."""
