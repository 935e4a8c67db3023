"""Bayesian phylogenetics with the MDTree model. The Python interface is `mdtree_cli.api`."""
