"""Each family beside the other ways to compute it."""
