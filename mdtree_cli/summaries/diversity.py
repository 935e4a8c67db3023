"""Tree samples side by side: how varied they are, how parsimonious, and their ranked splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.formats.marks import Mark
from mdtree_cli.formats.source import STANDARD_INPUT, source_name
from mdtree_cli.formats.tables import write_table
from mdtree_cli.summaries.sample import TreeSample, load_sample
from mdtree_cli.summaries.splits import count_splits
from mdtree_cli.summaries.topologies import Topologies, rank_topologies

if TYPE_CHECKING:
    from mdtree_cli.evolution.parsimony import StateSets
    from mdtree_cli.evolution.parsimony_search import ParsimonyTree

_TOP_MASS = 0.95
_INDICES = ("trees", "topologies", "simpson", "top_frequency", "top_95")
_PARSIMONY = ("parsimony_mean", "parsimony_best")


@dataclass(frozen=True, eq=False)
class FileDiversity:
    """One file's figures, after burn-in.

    Attributes:
        simpson: The chance that two draws from the sample differ in topology.
        top_95: How many topologies it takes to hold 95% of the weight.
        curve: The frequency of each inner split, highest first.
        parsimony_mean: NaN without an alignment or with any polytomy, as is `parsimony_best`.
    """

    name: str
    trees: int
    topologies: int
    simpson: float
    top_frequency: float
    top_95: int
    curve: Floats
    marks: tuple[Mark, ...]
    parsimony_mean: float = np.nan
    parsimony_best: float = np.nan


@dataclass(frozen=True, eq=False)
class Diversity:
    taxa: tuple[str, ...]
    files: tuple[FileDiversity, ...]
    search: ParsimonyTree | None
    """The best tree of a search that did not see the files, if there is an alignment."""
    notes: tuple[str, ...]

    def write(self, stream: TextIO) -> None:
        """A row for each file."""
        columns: dict[str, Floats] = {
            heading: np.array([getattr(file, heading) for file in self.files], float)
            for heading in _INDICES + (_PARSIMONY if self.search else ())
        }
        if self.search:
            columns["parsimony_search"] = np.full(len(self.files), float(self.search.score))
        write_table(stream, "file", [file.name for file in self.files], columns)

    def write_curves(self, stream: TextIO) -> None:
        """A row for each rank, and a column for each file. Past its last split, a file has 0."""
        n_ranks = max(len(file.curve) for file in self.files)
        columns = {
            f"frequency in {file.name}": np.pad(file.curve, (0, n_ranks - len(file.curve)))
            for file in self.files
        }
        write_table(stream, "rank", [str(rank + 1) for rank in range(n_ranks)], columns)


def measure_diversity(
    paths: Sequence[Path],
    alignment: Path | None,
    burnin: float | None,
    seed: int,
    n_searches: int,
    missing_as_state: bool,
) -> Diversity:
    """Each file is a sample of its own, so weighted files can stand beside unweighted ones."""
    paths = paths or [STANDARD_INPUT]
    names = [source_name(path) for path in (*paths, *filter(None, [alignment]))]
    if repeated := [name for name in names[: len(paths)] if names.count(name) > 1]:
        raise InputError(f"{repeated[0]}: is given twice")
    taxa, taxa_source, sets, search = None, names[0], None, None
    notes: list[str] = []
    if alignment is not None:
        # Only parsimony needs the compiled kernels.
        from mdtree_cli.evolution.parsimony import pack_state_sets
        from mdtree_cli.evolution.parsimony_search import search_parsimony

        data = read_alignment(alignment)
        taxa, taxa_source = data.taxa, names[-1]
        sets = pack_state_sets(_with_missing_as_state(data) if missing_as_state else data.states)
        notes += data.notes
    files = []
    for path in paths:
        sample = load_sample([path], burnin, taxa, taxa_source)
        taxa = sample.taxa
        files.append(_measure(source_name(path), sample, sets))
        notes += sample.notes
        if sets is not None and np.isnan(files[-1].parsimony_mean):
            notes.append(f"{files[-1].name}: has polytomies, and so no parsimony scores")
    if sets is not None:
        search = search_parsimony(sets, n_searches, np.random.default_rng(seed))
        notes.append(
            f"seed {seed}; {search.n_hits} of {n_searches} searches reached {search.score} steps"
        )
    return Diversity(sample.taxa, tuple(files), search, tuple(notes))


def _with_missing_as_state(alignment: Alignment) -> Ints:
    """The masks, with a state of their own for gaps and unknown cells."""
    states = alignment.states.astype(np.uint64)
    is_missing = states == np.array([kind.missing for kind in DataType])[alignment.site_types]
    states[is_missing] = 1 << int(states.max(initial=1, where=~is_missing)).bit_length()
    return states


def _measure(name: str, sample: TreeSample, sets: StateSets | None) -> FileDiversity:
    table = count_splits(sample.trees, sample.weights)
    ranked = rank_topologies(table)
    shares, supports = ranked.probabilities, table.support[table.n_taxa :]
    figures = FileDiversity(
        name=name,
        trees=len(sample.trees),
        topologies=int(np.count_nonzero(shares)),
        simpson=float(1 - (shares**2).sum() / shares.sum() ** 2),
        top_frequency=float(shares[0]),
        top_95=ranked.credible_size(_TOP_MASS),
        curve=np.sort(supports[supports > 0])[::-1],
        marks=sample.marks,
    )
    return figures if sets is None else _with_parsimony(figures, sample, ranked, sets)


def _with_parsimony(
    figures: FileDiversity, sample: TreeSample, ranked: Topologies, sets: StateSets
) -> FileDiversity:
    from mdtree_cli.evolution.parsimony import parsimony_scores
    from mdtree_cli.trees.resolution import resolved
    from mdtree_cli.trees.topology import child_pairs

    trees = [sample.trees[example] for example in ranked.examples[: figures.topologies]]
    if not all(tree.is_binary for tree in trees):
        return figures
    scores = parsimony_scores(sets, child_pairs(resolved(trees)[0]))
    mean = np.average(scores, weights=ranked.probabilities[: len(trees)])
    return replace(figures, parsimony_mean=float(mean), parsimony_best=float(scores.min()))
