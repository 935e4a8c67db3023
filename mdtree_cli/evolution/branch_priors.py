"""Priors on branch lengths.

Under both, the branches are independent exponentials given the prior's own parameters, which is
the form that matching and local moves need. `lengths` is (trees, edges). `coordinates` is
(trees, n_coordinates), with a standard normal prior as in `parameters`.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from mdtree_cli.arrays import Floats
from mdtree_cli.errors import InputError

_SLOWEST, _FASTEST = 1e-3, 1e6


@dataclass(frozen=True)
class Exponential:
    """Independent exponential lengths: MrBayes' `unconstrained:exp(rate)`."""

    rate: float
    n_coordinates: ClassVar[int] = 0

    def __str__(self) -> str:
        return f"exp:{self.rate!r}".removesuffix(".0")

    def describe(self) -> str:
        return f"exponential with rate {self.rate:g}"

    def rates(self, coordinates: Floats, n_edges: int) -> Floats:
        return np.full(len(coordinates), self.rate)

    def log_density(self, lengths: Floats) -> Floats:
        return log_exponentials(lengths, np.full(len(lengths), self.rate))

    def draw_coordinates(self, lengths: Floats, rng: np.random.Generator) -> Floats:
        return np.empty((len(lengths), 0))


@dataclass(frozen=True)
class CompoundDirichlet:
    """MrBayes' default, `unconstrained:gammadir(1, 0.1, 1, 1)`.

    With m branches of total length T, its density is r (m-1)! exp(-r T) / T^(m-1), for r = 0.1.
    That is a mixture of exponentials over their common rate x > r, where (1 - r / x)^(m-1) is
    uniform. So x serves as one more parameter.
    """

    tree_length_rate: ClassVar[float] = 0.1
    n_coordinates: ClassVar[int] = 1

    def __str__(self) -> str:
        return "compound"

    def describe(self) -> str:
        return f"compound Dirichlet(1, {self.tree_length_rate}, 1, 1)"

    def rates(self, coordinates: Floats, n_edges: int) -> Floats:
        log_uniform = np.minimum(log_ndtr(coordinates[:, 0]), -1e-20)
        return np.asarray(self.tree_length_rate / -np.expm1(log_uniform / (n_edges - 1)))

    def log_density(self, lengths: Floats) -> Floats:
        n_edges, total = lengths.shape[1], lengths.sum(axis=1)
        constant = math.log(self.tree_length_rate) + math.lgamma(n_edges)
        return np.asarray(constant - self.tree_length_rate * total - (n_edges - 1) * np.log(total))

    def draw_coordinates(self, lengths: Floats, rng: np.random.Generator) -> Floats:
        """Draw x exactly, given the lengths: x - r is Gamma(m - 1, T)."""
        powers = lengths.shape[1] - 1
        excess = rng.gamma(powers, 1 / lengths.sum(axis=1, keepdims=True))
        return np.asarray(ndtri_exp(-powers * np.log1p(self.tree_length_rate / excess)))


def log_exponentials(lengths: Floats, rates: Floats) -> Floats:
    return np.asarray(lengths.shape[1] * np.log(rates) - rates * lengths.sum(axis=1))


BranchPrior = Exponential | CompoundDirichlet


def parse_branch_prior(text: str) -> BranchPrior:
    name, _, argument = text.strip().lower().partition(":")
    if name == "compound" and not argument:
        return CompoundDirichlet()
    try:
        rate = float(argument)
    except ValueError:
        rate = math.nan
    if name != "exp" or not _SLOWEST <= rate <= _FASTEST:
        raise InputError(
            f"use 'compound', or 'exp:RATE' with a rate from "
            f"{_SLOWEST:g} to {_FASTEST:.0f}, such as exp:10"
        )
    return Exponential(rate)
