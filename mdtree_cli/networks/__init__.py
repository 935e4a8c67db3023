"""The MDTree model: embeddings, taxon order, tree builder and branch head."""
