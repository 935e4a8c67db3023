"""Free parameters under MrBayes' default priors.

Each is a function of *coordinates* whose prior is a standard normal: the prior's quantile at the
normal's probability. That needs no Jacobian, has no bounds, and makes a posterior close to a
Gaussian whether the data say much or nothing.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from mdtree_cli.arrays import Floats
from mdtree_cli.evolution.alignment import AMINO_ACIDS, NUCLEOTIDES

_PAIRS = ("A<->C", "A<->G", "A<->T", "C<->G", "C<->T", "G<->T")
_RESIDUES = "AlaArgAsnAspCysGlnGluGlyHisIleLeuLysMetPheProSerThrTrpTyrVal"
_PRIORS = {
    "kappa": "kappa / (1 + kappa) uniform",
    "exchange": "exchange rates flat Dirichlet",
    "frequencies": "frequencies flat Dirichlet",
    "shape": "gamma shape exponential with mean 1",
    "invariant": "invariant share uniform",
    "rates": "partition rates flat Dirichlet",
}
_TINY = 1e-12
"""Far in a tail, values stop at this distance from a bound, where rates would become NaN."""


@dataclass(frozen=True)
class Parameter:
    kind: str
    """One of `LINKABLE`, or `rates`."""
    partitions: tuple[int, ...]
    size: int

    @property
    def is_simplex(self) -> bool:
        return self.kind in ("exchange", "frequencies", "rates")

    @property
    def n_coordinates(self) -> int:
        return self.size - self.is_simplex

    def from_coordinates(self, coordinates: Floats) -> Floats:
        """(batch, n_coordinates) -> (batch, size)."""
        if self.is_simplex:
            return np.maximum(_flat_dirichlet(coordinates), _TINY)
        if self.kind == "shape":
            return np.maximum(-log_ndtr(-coordinates), _TINY)  # type: ignore[no-any-return]
        share = np.clip(ndtr(coordinates), _TINY, 1 - _TINY)
        return np.asarray(share / (1 - share) if self.kind == "kappa" else share)

    def log_prior(self, values: Floats) -> Floats:
        """As MrBayes' LnPr has it, which for kappa is the density of kappa / (1 + kappa)."""
        if self.kind == "shape":
            return -values[:, 0]
        return np.full(len(values), math.lgamma(self.size))

    def describe(self) -> str:
        is_shared = len(self.partitions) > 1 and self.kind != "rates"
        shared = ", ".join(str(partition + 1) for partition in self.partitions)
        return _PRIORS[self.kind] + f", shared by partitions {shared}" * is_shared

    def labels(self, n_partitions: int) -> list[str]:
        """The names of MrBayes' columns."""
        numbers = [str(partition + 1) for partition in self.partitions]
        if self.kind == "rates":
            return [f"m{{{number}}}" for number in numbers]
        if self.kind == "exchange":
            names = [f"r({pair})" for pair in _PAIRS]
        elif self.kind == "frequencies" and self.size == len(AMINO_ACIDS):
            names = [f"pi({_RESIDUES[3 * k : 3 * k + 3]})" for k in range(self.size)]
        elif self.kind == "frequencies":
            names = [f"pi({base})" for base in NUCLEOTIDES]
        else:
            names = [{"kappa": "kappa", "shape": "alpha", "invariant": "pinvar"}[self.kind]]
        where = "all" if len(numbers) == n_partitions else ",".join(numbers)
        return names if n_partitions == 1 else [f"{name}{{{where}}}" for name in names]


def _flat_dirichlet(coordinates: Floats) -> Floats:
    """Break a stick: of k + 1 parts left, the next takes a Beta(1, k) share."""
    log_kept = log_ndtr(-coordinates) / np.arange(coordinates.shape[1], 0, -1)
    left = np.exp(np.pad(log_kept.cumsum(axis=1), ((0, 0), (1, 0))))
    left[:, :-1] *= -np.expm1(log_kept)
    return np.asarray(left)


def compute_simplex_coordinates(values: Floats) -> Floats:
    """The inverse of `from_coordinates` on a simplex: (batch, size) -> (batch, size - 1)."""
    remaining = values[:, ::-1].cumsum(axis=1)[:, ::-1]
    log_kept = -np.log1p(values[:, :-1] / remaining[:, 1:])
    return np.asarray(-ndtri_exp(log_kept * np.arange(log_kept.shape[1], 0, -1)))


def log_standard_normal(coordinates: Floats) -> Floats:
    return np.asarray(-0.5 * (coordinates**2 + math.log(2 * math.pi)).sum(axis=1))
