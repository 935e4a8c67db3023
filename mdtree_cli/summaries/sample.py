"""Pool tree files into one weighted sample, after burn-in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.errors import InputError
from mdtree_cli.formats.marks import MARKS, Mark, Origin
from mdtree_cli.formats.source import STANDARD_INPUT, source_name
from mdtree_cli.formats.tree_reader import TreeFile, read_trees
from mdtree_cli.trees.tree import Tree

CHAIN_BURNIN = 0.25


@dataclass(frozen=True, eq=False)
class TreeSample:
    """Trees on the same taxa.

    Attributes:
        weights: One a tree, summing to 1.
        is_weighted: Whether the files gave those weights.
        files: The trees that came from each file.
        effective_size: The independent draws that the trees are worth, if their files say.
        marks: The warnings that any of the files carry.
        notes: What the user should be told, such as the burn-in of each file.
    """

    taxa: tuple[str, ...]
    trees: Sequence[Tree]
    weights: NDArray[np.float64]
    is_weighted: bool
    files: dict[str, slice]
    effective_size: float | None
    marks: tuple[Mark, ...]
    notes: tuple[str, ...]


def load_sample(
    paths: Sequence[Path],
    burnin: float | None = None,
    taxa: Sequence[str] | None = None,
    taxa_source: str = "",
) -> TreeSample:
    """Read `paths`, or standard input if there are none, and drop a share of each file.

    By default that share is a quarter of a recognised MCMC chain, and nothing of other files.
    The trees must hold `taxa`, which come from `taxa_source`, or else those of the first file.
    """
    if burnin is not None and not 0 <= burnin < 1:
        raise InputError(f"--burnin is a share from 0 to below 1, such as 0.25, not {burnin:g}")
    files = _read_files([Path(path) for path in paths] or [STANDARD_INPUT], taxa, taxa_source)
    trees: list[Tree] = []
    weights: list[float] = []
    origins: list[Origin | None] = []
    notes, spans = [], {}
    for name, file in files.items():
        kept, note = _after_burnin(file, burnin)
        notes += [f"{name}: {text}" for text in (*file.notes, note) if text]
        spans[name] = slice(len(trees), len(trees) + len(kept))
        trees += (file.trees[k] for k in kept)
        origins += (file.origins[k] for k in kept)
        weights += file.weights or [1.0] * len(kept)
        if not max(weights[spans[name]]):
            raise InputError(f"{name}: every tree has weight 0")
    scaled = np.array(weights) / max(weights)
    return TreeSample(
        taxa=next(iter(files.values())).taxa,
        trees=trees,
        weights=scaled / scaled.sum(),
        is_weighted=any(file.weights for file in files.values()),
        files=spans,
        effective_size=_effective_size(origins),
        marks=tuple(mark for mark in MARKS if any(mark in f.marks for f in files.values())),
        notes=tuple(notes),
    )


def weighted_sample(
    taxa: Sequence[str], parents: Ints, lengths: Floats, weights: Floats
) -> TreeSample:
    """Trees that come from no file. `weights` sum to 1."""
    trees = [Tree(*arrays) for arrays in zip(parents.astype(np.int32), lengths, strict=True)]
    files = {"": slice(len(trees))}
    return TreeSample(tuple(taxa), trees, weights.astype(float), True, files, None, (), ())


def _read_files(
    paths: Sequence[Path], taxa: Sequence[str] | None, taxa_source: str
) -> dict[str, TreeFile]:
    files: dict[str, TreeFile] = {}
    first_name = source_name(paths[0])
    for path in paths:
        name, first = source_name(path), files.get(first_name)
        if name in files:
            raise InputError(f"{name}: is given twice")
        if first and taxa is None:
            taxa, taxa_source = first.taxa, first_name
        files[name] = read_trees(path, taxa, taxa_source=taxa_source, may_be_growing=True)
        if first and (first.weights is None) != (files[name].weights is None):
            raise InputError(
                f"{name}: cannot be pooled with {first_name}, as only one of them has tree weights"
            )
    return files


def _after_burnin(file: TreeFile, burnin: float | None) -> tuple[Sequence[int], str]:
    """The trees to keep, and a note on the choice."""
    n_trees = len(file.trees)
    everything = range(n_trees)
    if file.weights is not None:
        return everything, "no burn-in, as weighted trees are not in chain order" if burnin else ""
    if burnin is None and not file.is_chain:
        is_unknown = n_trees > 2 and not any(file.origins)
        return everything, "no burn-in; if this is an MCMC chain, give --burnin" * is_unknown
    # The margin keeps 0.29 of 100 trees from rounding down to 28.
    n_dropped = min(int((CHAIN_BURNIN if burnin is None else burnin) * n_trees + 1e-9), n_trees - 1)
    # By generation, so that each of several chains in one file loses its own start.
    order = sorted(everything, key=file.generations.__getitem__) if file.generations else everything
    note = f"the first {n_dropped} of {n_trees} are dropped as burn-in" if n_dropped else ""
    return sorted(order[n_dropped:]), note


def _effective_size(origins: Sequence[Origin | None]) -> float | None:
    """Each tree inflates a mean's variance by its own sample's size over effective size."""
    inflation = 0.0
    for origin in origins:
        if not origin or not origin.sample:
            return None
        inflation += origin.n_written / origin.sample.effective_size
    return len(origins) ** 2 / inflation
