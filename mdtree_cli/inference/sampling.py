"""The sampling phase: q is frozen, and every step of the chains keeps the posterior invariant.

It alone gives a fit's diagnostics, its marginal likelihood and its summary of the posterior.
"""

from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Arrays, Floats, group_of, nested
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.adaptation import Adaptation
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.inference.chains import HIGH_LOG_WEIGHT, ChainSegment, run_round
from mdtree_cli.inference.diagnostics import Diagnostics, ParameterDiagnostics
from mdtree_cli.inference.draws import Draws, weigh
from mdtree_cli.inference.evidence import Estimate, bridge
from mdtree_cli.inference.exploration import estimate_discovered_mass
from mdtree_cli.inference.history import ProposalMetrics

LOG_POSTERIOR = "log_posterior"
_WARM_UP_LENGTH = 0.5
"""In rounds. These steps are discarded, whatever they show."""
_MAX_STORED_STATES, _MIN_STORED_STEPS, _MAX_STORED_DRAWS = 8192, 32, 20_000


@dataclass
class Sampling:
    """One sampling phase. The chains of each replicate are consecutive."""

    chains: Trees
    undercovered_fraction: float
    """That of the warm-up. It sets the mix of kernels, which then stays fixed."""
    draw_log_weights: Floats
    """Of the latest draws from q."""
    monitored: Floats
    """(steps, quantities, chains), for every `thinning`th step. The quantities are the log weight
    after local moves, and the log posterior and the parameters after i-SIR."""
    thinning: int = 1
    step_count: int = 0

    @staticmethod
    def start(adaptation: Adaptation, round_length: float, rng: np.random.Generator) -> "Sampling":
        chains, fraction = gather_chains(adaptation, rng)
        sampling = Sampling(chains, fraction, np.empty(0), np.empty(0))
        draws, segment = sampling._advance(adaptation, _WARM_UP_LENGTH * round_length, rng)
        log_weights = segment.moved_states.log_weights.reshape(-1, len(chains))
        undercovered = segment.select_undercovered(bridge(draws.log_weights, log_weights)[0])
        sampling.undercovered_fraction = len(undercovered) / log_weights.size
        return sampling

    def run_round(
        self,
        adaptation: Adaptation,
        earlier: ChainSummary | None,
        round_length: float,
        rng: np.random.Generator,
    ) -> tuple[ProposalMetrics, Diagnostics, ChainSummary]:
        """`earlier` is the summary of this phase so far. The results include its rounds."""
        mixture, replicate_count = adaptation.get_mixture(), adaptation.replicate_count
        posterior = mixture.posterior
        draws, segment = self._advance(adaptation, round_length, rng)
        names = self._record(posterior, draws, segment)
        summary = ChainSummary.from_segment(posterior, segment, replicate_count, rng)
        summary = earlier.append_steps(summary, rng) if earlier else summary

        by_replicate = self.monitored.reshape(*self.monitored.shape[:2], replicate_count, -1)
        log_weights, *quantities = by_replicate.transpose(1, 2, 3, 0)
        evidence = [
            bridge(self.draw_log_weights[index::replicate_count], own.T)
            for index, own in enumerate(log_weights)
        ]
        log_evidence = float(np.mean([each.log_evidence for each in evidence]))
        undercovered = segment.select_undercovered(log_evidence)
        diagnostics = Diagnostics.from_statistics(
            summary.statistics,
            evidence,
            estimate_discovered_mass(mixture, undercovered, log_evidence, rng),
            list(map(ParameterDiagnostics.from_draws, names, quantities)),
        )
        metrics = ProposalMetrics(
            Estimate(log_evidence, diagnostics.standard_error),
            float(draws.log_weights.mean()),
            len(undercovered) / len(segment.moved_states),
        )
        return metrics, diagnostics, summary

    def return_chains(
        self, adaptation: Adaptation, log_evidence: float, rng: np.random.Generator
    ) -> None:
        """Give each replicate its chains' states, except those in another component's modes."""
        threshold, indices = log_evidence + HIGH_LOG_WEIGHT, np.arange(len(self.chains))
        is_covered = weigh(adaptation.get_mixture(), self.chains, rng).log_weights < threshold
        groups = np.split(indices, adaptation.replicate_count)
        for component, own in zip(adaptation.components, groups, strict=False):
            is_own = weigh(component.mixture, self.chains[own], rng).log_weights < threshold
            chosen = np.arange(len(own)) + len(own) * (is_own | ~is_covered[own])
            component.chains = Trees.join([component.chains, self.chains[own]])[chosen]

    def _advance(
        self, adaptation: Adaptation, length: float, rng: np.random.Generator
    ) -> tuple[Draws, ChainSegment]:
        mixture, settings = adaptation.get_mixture(), adaptation.components[0].settings
        fraction = self.undercovered_fraction
        draws, segment = run_round(mixture, self.chains, settings, length, fraction, rng)
        self.chains = segment.final_states.trees
        return draws[rng.permutation(len(draws))], segment

    def _record(self, posterior: Posterior, draws: Draws, segment: ChainSegment) -> list[str]:
        """Extend `monitored` and `draw_log_weights`. Returns the names of the diagnosed values."""
        trees = segment.states.trees
        log_likelihoods = segment.states.log_joint - posterior.log_joint_prior(trees)
        columns: dict[str, Floats] = {LOG_POSTERIOR: log_likelihoods + posterior.log_prior(trees)}
        columns |= posterior.columns(trees)
        values = np.array([segment.moved_states.log_weights, *columns.values()])
        steps = values.reshape(len(values), -1, len(self.chains)).swapaxes(0, 1)
        stored = steps[-self.step_count % self.thinning :: self.thinning]
        self.monitored = np.concatenate([self.monitored, stored]) if self.step_count else stored
        self.step_count += len(steps)
        while len(self.monitored) > max(_MAX_STORED_STATES // len(self.chains), _MIN_STORED_STEPS):
            self.monitored, self.thinning = self.monitored[::2], 2 * self.thinning
        log_weights = np.append(self.draw_log_weights, draws.log_weights)
        self.draw_log_weights = log_weights[-_MAX_STORED_DRAWS:]
        return list(columns)

    def export(self) -> Arrays:
        return nested({"chains": vars(self.chains)}) | {
            "undercovered_fraction": np.array(self.undercovered_fraction),
            "draw_log_weights": self.draw_log_weights,
            "monitored": self.monitored,
            "thinning": np.array(self.thinning),
            "step_count": np.array(self.step_count),
        }

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Sampling":
        return Sampling(
            Trees(**group_of(arrays, "chains")),
            arrays["undercovered_fraction"].item(),
            arrays["draw_log_weights"],
            arrays["monitored"],
            arrays["thinning"].item(),
            arrays["step_count"].item(),
        )


def gather_chains(adaptation: Adaptation, rng: np.random.Generator) -> tuple[Trees, float]:
    """The states that sampling starts from, and about the fraction that is undercovered.

    Each replicate keeps its own chains, but gives every added component its weight's worth. So
    chains that cannot move between modes disagree, and fail the diagnostics.
    """
    components, count = adaptation.components, adaptation.replicate_count
    chains = [x.chains if x.has_started else x.draw_chains(rng) for x in components]
    weights, size = np.exp(adaptation.get_mixture().log_weights), len(chains[0])
    bounds = np.cumsum([weights[:count].sum(), *weights[count:]])[:-1]
    indices = []
    for replicate in range(count):
        added = np.searchsorted(bounds, (np.arange(size) + (replicate + 0.5) / count) / size)
        sources = np.where(added, count - 1 + added, replicate)
        indices.append(sources * size + (np.arange(size) + replicate * size // count) % size)
    fraction = float(weights @ [each.undercovered_fraction for each in components])
    return Trees.join(chains)[np.concatenate(indices)], fraction
