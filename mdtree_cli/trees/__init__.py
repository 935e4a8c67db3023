"""The array tree and operations on it."""
