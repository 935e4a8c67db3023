"""The MDTree paper's training, which is also ARTree's: a bound on the annealed evidence.

With K draws and their log weights s, the bound is log mean exp(s). Lengths get its gradient by
reparameterisation, and the topology by the score function.
"""

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

from mdtree_cli.arrays import Arrays, Floats, Ints, group_of, nested
from mdtree_cli.inference.objectives import ANCHOR, ordering_loss
from mdtree_cli.inference.recipe import Moment, Stepper
from mdtree_cli.inference.settings import VariationalSettings
from mdtree_cli.networks.layers import (
    as_array,
    as_tensor,
    export_weights,
    quiet_linear,
    restore_weights,
)
from mdtree_cli.networks.model import LogNormalMDTree
from mdtree_cli.networks.replay_scores import ReplayScores
from mdtree_cli.networks.tree_model import seeded_weights

_SURROGATE_WIDTH = 32
_TRACKING = 0.02
_BUILDER_EAGERNESS = 0.25
"""Its gradient is so noisy that long steps would leave it stuck on one topology."""


def vimco_signals(log_weights: Floats) -> Floats:
    """The multiple of each draw's score that makes an unbiased gradient of the bound.

    A draw's baseline is the bound with the others' mean in its place (Mnih and Rezende, 2016).
    """
    count = len(log_weights)
    replaced = np.tile(log_weights, (count, 1))
    np.fill_diagonal(replaced, (log_weights.sum() - log_weights) / (count - 1))
    gains = np.logaddexp.reduce(log_weights) - np.logaddexp.reduce(replaced, axis=1)
    return np.asarray(gains - softmax(log_weights))


class Surrogate(nn.Module):
    """LAX's guess at a log weight. It does not see the draw, or the gradient would be biased."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width + 1, _SURROGATE_WIDTH), nn.ReLU(), quiet_linear(_SURROGATE_WIDTH, 1)
        )
        self.means = np.full(2, np.nan)
        """Of recent log-likelihoods and of the rest: far larger than a network can follow."""

    def forward(self, taxa: torch.Tensor, heat: float) -> tuple[float, torch.Tensor]:
        """The guess, as a level and the network's correction."""
        pooled = nn.functional.pad(taxa.detach().mean(dim=0), (0, 1), value=heat)
        return float(heat * self.means[0] + self.means[1]), self.layers(pooled)[0]


class Variational(Stepper):
    def __init__(
        self, model: LogNormalMDTree, settings: VariationalSettings, rng: np.random.Generator
    ) -> None:
        self._model, self._settings, inserter = model, settings, model.inserter
        with seeded_weights(rng):
            self._surrogate = Surrogate(inserter.builder.identity.shape[1])
        self._surrogate.to(model.posterior.device.name)
        parts = {"builder": inserter.builder, "branches": model.branch_head}
        parts |= {"surrogate": self._surrogate}
        parts |= {"ordering": inserter.ordering} if inserter.ordering else {}
        super().__init__(settings, parts)
        inserter.adopt_order()

    def step(self, moment: Moment, rng: np.random.Generator) -> None:
        settings, model, posterior = self._settings, self._model, self._model.posterior
        inserter, builder = model.inserter, model.inserter.builder
        heat = min(1.0, settings.first_heat + moment.annealed)
        taxa = builder.read_taxa(inserter.order)
        parents, made = builder.draw_recorded(
            inserter.guide, inserter.order, taxa, settings.samples, rng
        )
        log_totals, log_q_topology = (x[:, 0] for x in ReplayScores(builder, made)(taxa))
        lengths = model.unshifted_lengths(parents)
        logs = lengths.draw_logs(rng)
        log_q_lengths = lengths.log_prob(logs.detach().exp())
        trees, log_q_rest = model.with_parameters(parents, np.exp(as_array(logs.double())), rng)
        log_likelihoods, slopes = posterior.likelihood_gradients(trees)
        log_q = as_array(log_q_topology + log_q_lengths) + log_q_rest
        untempered = posterior.log_joint_prior(trees) - log_q
        log_weights = heat * log_likelihoods + untempered

        # Each draw's part in the gradient: through its score, and through its lengths.
        shares: Floats = softmax(log_weights)
        signals = pulls = 0 * shares
        if settings.estimator == "vimco":
            signals, pulls = vimco_signals(log_weights), shares
        elif settings.estimator == "rws":
            signals = shares
        if settings.surrogate:
            parts = np.array([log_likelihoods.mean(), untempered.mean()])
            residuals = self._beyond_surrogate(log_weights, parts, taxa.features, heat, moment)
            signals, pulls = signals + residuals / len(parents), pulls + 1 / len(parents)

        rates = posterior.prior_rates(trees.parameters)[:, None]
        in_logs = trees.lengths * (heat * slopes - rates) + 1
        by_draw = (as_tensor(in_logs, logs) * logs + lengths.log_spread).sum(dim=1)
        gain = as_tensor(pulls, logs) @ by_draw
        if settings.estimator == "rws":
            gain = gain + as_tensor(shares, logs) @ log_q_lengths
        self._optimisers["branches"].descend(-gain, moment.rate())
        drift = ANCHOR * log_totals.square().sum() / len(parents)
        loss = drift - as_tensor(signals, logs) @ log_q_topology
        self._optimisers["builder"].descend(loss, moment.rate(_BUILDER_EAGERNESS))
        if inserter.ordering and heat < 1 and self.steps % settings.ordering_interval == 0:
            self._learn_order(parents, moment, rng)

    def _beyond_surrogate(
        self, log_weights: Floats, parts: Floats, taxa: torch.Tensor, heat: float, moment: Moment
    ) -> Floats:
        """The log weights less the surrogate's guess, which is then trained on them."""
        surrogate = self._surrogate
        if np.isnan(surrogate.means[0]):
            surrogate.means = parts
        level, correction = surrogate(taxa, heat)
        residuals = as_tensor(log_weights - level, correction) - correction
        self._optimisers["surrogate"].descend(residuals.square().mean(), moment.rate())
        surrogate.means = surrogate.means + _TRACKING * (parts - surrogate.means)
        return as_array(residuals)

    def _learn_order(self, parents: Ints, moment: Moment, rng: np.random.Generator) -> None:
        inserter = self._model.inserter
        self._optimisers["ordering"].descend(ordering_loss(inserter, parents, rng), moment.rate())
        inserter.adopt_order()

    def export(self) -> Arrays:
        weights = {"surrogate_weights": export_weights(self._surrogate)}
        return super().export() | nested(weights) | {"means": self._surrogate.means}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        restore_weights(self._surrogate, group_of(arrays, "surrogate_weights"))
        self._surrogate.means = arrays["means"]
