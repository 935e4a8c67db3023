"""One component of q in adaptation: a model, what trains it, and chains that use it alone.

Its chains stay in the modes that it covers, so its evidence estimate is the mass of those modes.
"""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from mdtree_cli.arrays import Arrays, group_of, nested
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.chains import ChainSegment, run_round
from mdtree_cli.inference.draws import Draws, Mixture, draw
from mdtree_cli.inference.evidence import Estimate, bridge
from mdtree_cli.inference.history import ProposalMetrics
from mdtree_cli.inference.settings import TrainingSettings
from mdtree_cli.networks.tree_model import TreeModel

LAPLACE_TREES = 2
_GROWTH, _GROWING_ROUNDS = 1.15, 15
_POOR_FIT_FRACTION = 0.5


class Stateful(Protocol):
    def export(self) -> Arrays: ...

    def restore(self, arrays: Arrays) -> None: ...


Model = TypeVar("Model", bound=TreeModel, covariant=True)
Trainer = TypeVar("Trainer", bound=Stateful, covariant=True)


class RoundBudget(NamedTuple):
    fraction: float = 1.0
    """Of a whole round's steps."""
    seconds_left: float = np.inf
    """For each component, in this round and all later ones."""


def compute_round_length(completed_round_count: int) -> float:
    """The work of the next round's chains, relative to that of the first round's."""
    return float(_GROWTH ** min(max(completed_round_count, 0), _GROWING_ROUNDS))


class Component(ABC, Generic[Model, Trainer]):
    """Its state between rounds is all in `export`, so a resumed fit goes on exactly."""

    scheduled_rounds = 0
    """Those of a published recipe, which trains on the model's draws and not on the chains."""

    def __init__(self, model: Model, trainer: Trainer, settings: TrainingSettings) -> None:
        posterior = model.posterior
        self.model, self.trainer = model, trainer
        self.mixture = Mixture.from_component(model)
        self.settings = settings.for_size(posterior.work)
        self.round_count, self.undercovered_fraction = 0, 1.0
        self.evidence = Estimate(0.0, np.inf)
        self.keeps_parameter_mode = False
        """Set before each round: whether q(parameters) must not move to a higher mode."""
        no_edges = np.empty((0, 2 * posterior.n_taxa - 3))
        self.chains = Trees(no_edges.astype(np.int32), no_edges, np.empty((0, 0)))

    @abstractmethod
    def start(self, use_parsimony: bool, rng: np.random.Generator) -> None:
        """Start the chains from dispersed trees."""

    @abstractmethod
    def start_at(self, chains: Trees, rng: np.random.Generator) -> None:
        """Start the chains from given states, and centre q(parameters) on their mode."""

    @abstractmethod
    def adapt(
        self, budget: RoundBudget, rng: np.random.Generator
    ) -> tuple[ProposalMetrics, ChainSegment]:
        """One round: train the model, and then run the chains under it."""

    @property
    def has_started(self) -> bool:
        return len(self.chains) > 0

    @property
    def fits_poorly(self) -> bool:
        """Whether most states are undercovered, so that the chains move by local moves alone."""
        return self.undercovered_fraction >= _POOR_FIT_FRACTION

    def draw_chains(self, rng: np.random.Generator) -> Trees:
        return draw(self.model, self.settings.walkers, rng).trees

    def _run_round(
        self, budget: RoundBudget, max_undercovered_fraction: float, rng: np.random.Generator
    ) -> tuple[Draws, ChainSegment]:
        """Advance the chains, and update `evidence` and `undercovered_fraction`."""
        length = budget.fraction * compute_round_length(self.round_count - self.scheduled_rounds)
        fraction = min(self.undercovered_fraction, max_undercovered_fraction)
        draws, segment = run_round(self.mixture, self.chains, self.settings, length, fraction, rng)
        log_weights = segment.moved_states.log_weights
        self.evidence = bridge(draws.log_weights, log_weights.reshape(-1, len(self.chains)))
        undercovered = segment.select_undercovered(self.evidence.log_evidence)
        self.undercovered_fraction = len(undercovered) / len(log_weights)
        self.chains, self.round_count = segment.final_states.trees, self.round_count + 1
        return draws, segment

    def _get_metrics(self, draws: Draws) -> ProposalMetrics:
        elbo = float(draws.log_weights.mean())
        return ProposalMetrics(self.evidence, elbo, self.undercovered_fraction)

    def export(self) -> Arrays:
        groups = {"model": self.model.export(), "trainer": self.trainer.export()}
        return nested(groups | {"chains": vars(self.chains)}) | {
            "round_count": np.array(self.round_count),
            "undercovered_fraction": np.array(self.undercovered_fraction),
            "evidence": np.array(self.evidence),
        }

    def restore(self, arrays: Arrays) -> None:
        self.model.restore(group_of(arrays, "model"))
        self.trainer.restore(group_of(arrays, "trainer"))
        self.chains = Trees(**group_of(arrays, "chains"))
        self.round_count = arrays["round_count"].item()
        self.undercovered_fraction = arrays["undercovered_fraction"].item()
        self.evidence = Estimate(*arrays["evidence"].tolist())


AnyComponent = Component[TreeModel, Stateful]
