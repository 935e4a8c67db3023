"""The published amino-acid replacement models."""

from functools import cache
from pathlib import Path

import numpy as np

from mdtree_cli.arrays import Floats


@cache
def replacement_model(name: str) -> tuple[Floats, Floats]:
    """Exchange rates, along the rows of the upper triangle, and frequencies."""
    text = Path(__file__).with_name("amino_acid_models.txt").read_text()
    numbers = np.array(text.partition(f"\n{name}\n")[2].split()[:210], float)
    matrix = np.zeros((20, 20))
    matrix[np.tril_indices(20, -1)] = numbers[:190]
    return matrix.T[np.triu_indices(20, 1)], numbers[190:] / numbers[190:].sum()
