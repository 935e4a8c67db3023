"""Embeddings from pretrained sequence models."""
