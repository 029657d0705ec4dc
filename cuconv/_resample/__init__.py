"""Changes of sample rate, at once or block by block."""
