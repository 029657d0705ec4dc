"""The one path from a call to its launches, and the cost model that chooses them."""
