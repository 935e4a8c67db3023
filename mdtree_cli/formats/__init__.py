"""Alignments and trees in; NEXUS and Newick out."""
