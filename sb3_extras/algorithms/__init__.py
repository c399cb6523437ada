"""The algorithms, each of which adds one idea to the one before."""
