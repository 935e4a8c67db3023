"""The default way to train a component: by forward KL divergence, on the states of its chains."""

import numpy as np
import torch

from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.chains import ChainSegment
from mdtree_cli.inference.component import LAPLACE_TREES, Component, RoundBudget
from mdtree_cli.inference.draws import Draws, draw, weigh
from mdtree_cli.inference.exploration import (
    optimise_trees,
    replace_outlier_chains,
    search_near_chains,
)
from mdtree_cli.inference.history import ProposalMetrics
from mdtree_cli.inference.laplace import place_parameters
from mdtree_cli.inference.learning import Learner
from mdtree_cli.inference.moves import move
from mdtree_cli.inference.settings import TrainingSettings
from mdtree_cli.inference.weights import log_mean, resample
from mdtree_cli.networks.model import MDTree

_EARLY_ROUNDS, _EARLY_UNDERCOVERED_FRACTION = 3, 0.1
"""At first q improves fast, so it gets the draws that it would at this undercovered fraction."""
_REPLAYED_FRACTION = 0.375
_MASS_NOISE = 2.0
_REFIT_UNDERCOVERED_FRACTION = 0.3
_MAX_DISTINCT_STARTS, _STARTING_SWEEPS = 32, 4


class WakeSleep(Component[MDTree, Learner]):
    def __init__(self, model: MDTree, settings: TrainingSettings) -> None:
        super().__init__(model, Learner(model, settings), settings)

    def start(self, use_parsimony: bool, rng: np.random.Generator) -> None:
        """Draw the chains from the untrained builder, and optimise them."""
        model, trust = self.model, self.model.inserter.builder.base_trust
        model.inserter.adopt_order()
        torch.nn.init.constant_(trust, use_parsimony)
        draws = draw(model, self.settings.walkers, rng)
        torch.nn.init.ones_(trust)
        optimised = optimise_trees(model.posterior, draws.trees[:_MAX_DISTINCT_STARTS], rng)
        self.chains = optimised[np.arange(len(draws)) % len(optimised)]
        if model.posterior.n_parameters:
            self._place_parameters(rng)
        else:
            model.learn_branches(self.chains.parents)
        self._start_replay_buffer(draws, rng)

    def start_at(self, chains: Trees, rng: np.random.Generator) -> None:
        model = self.model
        model.inserter.adopt_order()
        self.chains = model.posterior.move(chains, _STARTING_SWEEPS, rng)
        if model.posterior.n_parameters:
            place_parameters(model, self.chains[:LAPLACE_TREES])
        model.learn_branches(self.chains.parents)
        self.chains = move(model, model.complete(self.chains.parents, rng)[0], 1, rng)
        self._start_replay_buffer(draw(model, len(chains), rng), rng)

    def _start_replay_buffer(self, draws: Draws, rng: np.random.Generator) -> None:
        states = weigh(self.mixture, self.chains, rng)
        # Too low an evidence makes the loss plain maximum likelihood; too high a one unsettles it.
        best_mass = float(states.log_topology_mass.max())
        log_evidence = max(best_mass - _MASS_NOISE, log_mean(draws.log_weights))
        self.trainer.remember(states, draws, log_evidence, 0, rng)

    def adapt(
        self, budget: RoundBudget, rng: np.random.Generator
    ) -> tuple[ProposalMetrics, ChainSegment]:
        self._learn(rng)
        max_fraction = _EARLY_UNDERCOVERED_FRACTION if self.round_count < _EARLY_ROUNDS else 1
        draws, segment = self._run_round(budget, max_fraction, rng)
        log_evidence = self.evidence.log_evidence
        if self._is_led_by_q:
            self.chains, discovered = search_near_chains(
                self.mixture, segment.final_states, self.settings.scouts, log_evidence, rng
            )
        else:
            self.chains, discovered = replace_outlier_chains(segment, rng), draws[:0]

        replayed = resample(segment.log_probabilities, int(_REPLAYED_FRACTION * len(draws)), rng)
        samples = Draws.join([segment.moved_states, discovered, segment.candidates[replayed]])
        self.trainer.remember(samples, draws, log_evidence, self.round_count, rng)
        return self._get_metrics(draws), segment

    @property
    def _is_led_by_q(self) -> bool:
        return self.round_count <= _EARLY_ROUNDS or not self.fits_poorly

    def _learn(self, rng: np.random.Generator) -> None:
        rounds = self.round_count
        is_due = rounds > 0 and rounds // (rounds & -rounds) <= 3  # 1, 2, 3, 4, 6, 8, 12, 16...
        needs_refit = self.undercovered_fraction > _REFIT_UNDERCOVERED_FRACTION
        may_refit = self.model.posterior.n_parameters and not self.keeps_parameter_mode
        if is_due and may_refit and needs_refit:
            self._place_parameters(rng)
        if is_due or self._is_led_by_q:
            self.trainer.learn(self.chains, rounds, rng)

    def _place_parameters(self, rng: np.random.Generator) -> None:
        """Centre q(parameters) on the highest mode found. The chains leave a negligible one."""
        model = self.model
        masses = weigh(self.mixture, self.chains, rng).log_topology_mass
        should_leave = place_parameters(model, self.chains[np.argsort(-masses)[:LAPLACE_TREES]])
        model.learn_branches(self.chains.parents)
        if should_leave:
            self.chains = move(model, model.complete(self.chains.parents, rng)[0], 1, rng)
