"""Alignments, substitution models, priors, and the likelihood and parsimony kernels."""
