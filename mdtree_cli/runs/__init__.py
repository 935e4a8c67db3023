"""The run folder: configuration, provenance and weights."""
