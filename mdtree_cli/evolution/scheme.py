"""Which model each site evolves under, and which parameters the partitions share."""

from dataclasses import dataclass, field

import numpy as np

from mdtree_cli.arrays import Ints
from mdtree_cli.evolution.model_names import ModelSpec

LINKABLE = ("kappa", "exchange", "frequencies", "shape", "invariant")
"""The fields of a `ModelSpec` that can be free, in the order of MrBayes' columns."""


@dataclass(frozen=True, eq=False)
class Subset:
    """One partition."""

    name: str
    sites: Ints
    spec: ModelSpec
    own_rate: bool = False
    """The rates of all such partitions are free, with a mean over their sites of 1."""
    links: dict[str, int] = field(default_factory=dict)
    """Partitions of one data type share a free parameter if they give it the same number here."""


Scheme = tuple[Subset, ...]
"""Each site is in exactly one partition."""


def site_partitions(scheme: Scheme) -> Ints:
    """Each site's partition."""
    partitions = np.empty(sum(len(subset.sites) for subset in scheme), np.uint16)
    for index, subset in enumerate(scheme):
        partitions[subset.sites] = index
    return partitions


def describe_scheme(scheme: Scheme) -> str:
    if len(scheme) == 1:
        return str(scheme[0].spec)
    return ", ".join(f"{subset.name}: {subset.spec}" for subset in scheme)
