"""The public functions on arrays, and their results."""
