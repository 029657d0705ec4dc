"""The problems that are timed, and their data."""
