"""The launches of each way to apply a filter, and the tables that they read."""
