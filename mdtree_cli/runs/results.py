"""What the Python functions return."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.formats.marks import SampleMarks
from mdtree_cli.formats.mrbayes_files import write_mrbayes_files
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_writer import write_sample
from mdtree_cli.inference.diagnostics import SearchStatus
from mdtree_cli.inference.evidence import Evidence
from mdtree_cli.inference.history import History
from mdtree_cli.inference.weights import Interval


@dataclass(frozen=True, eq=False)
class Embeddings:
    taxa: tuple[str, ...]
    n_sites: int
    """Of unaligned sequences, the longest one's."""
    vectors: Floats
    """(taxa, width)"""


@dataclass(frozen=True, eq=False)
class Sample:
    """Equally weighted trees, in random order. Edge i is the branch above node i."""

    taxa: tuple[str, ...]
    parents: Ints
    """(trees, edges). Tips are the first nodes, in the order of `taxa`."""
    lengths: Floats
    marks: SampleMarks
    _list_columns: Callable[[], dict[str, Floats]]

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """For each tree, the columns of a MrBayes .p file: LnL, LnPr, TL and the parameters."""
        return self._list_columns()

    def write(self, stream: TextIO, format: str = TreeFormat.NEXUS) -> None:
        write_sample(stream, self.taxa, self.parents, self.lengths, self.marks, TreeFormat(format))

    def write_for_mrbayes(self, prefix: str | Path, force: bool = False) -> list[Path]:
        """Write PREFIX.t, PREFIX.p and a file that makes MrBayes summarise them. Returns them."""
        trees = (self.taxa, self.parents, self.lengths)
        return write_mrbayes_files(Path(prefix), *trees, self.columns, self.marks, force)


@dataclass(frozen=True)
class Mixing:
    r_hat: float
    ess_bulk: float
    ess_tail: float


@dataclass(frozen=True)
class FitDiagnostics:
    """Those of the sampling phase of a run's fit."""

    max_r_hat: float
    min_ess_bulk: float
    min_ess_tail: float
    asdsf: float
    max_split_difference: float
    max_split_error: float
    parameters: dict[str, Mixing]
    """With `log_posterior` first."""
    mode_search: SearchStatus

    @staticmethod
    def from_history(history: History) -> "FitDiagnostics | None":
        """None for a fit that stopped in adaptation, or was last run in format 1."""
        last, search = history.diagnostics, history.search
        if not (last and search) or last.asdsf is None:
            return None
        return FitDiagnostics(
            *(last.max_r_hat, last.min_ess_bulk, last.min_ess_tail),
            *(last.asdsf, last.max_split_difference, last.max_split_error),
            {x.name: Mixing(x.r_hat, x.ess_bulk, x.ess_tail) for x in last.parameters},
            search,
        )


@dataclass(frozen=True)
class Score(Evidence):
    marginal_likelihood_usable: bool
    """Whether the run has converged, and the standard error is small enough to be trusted."""
    converged: bool
    model: str
    branch_prior: str
    seed: int
    parameters: dict[str, Interval]
    diagnostics: FitDiagnostics | None


@dataclass(frozen=True)
class Comparison:
    """One run against the best of several."""

    run: str
    score: Score
    log_bayes_factor: float
    """The natural log of this run's marginal likelihood over the best run's."""
    standard_error: float
    is_usable: bool
    """Whether both marginal likelihoods are."""


@dataclass(frozen=True, eq=False)
class TreeScores:
    names: tuple[str, ...]
    columns: dict[str, Floats]
    """Those that apply of `log_likelihood`, `log_prior`, `parsimony` and `log_q`."""
