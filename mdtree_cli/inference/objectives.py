"""What each network is trained on."""

import numpy as np
import torch
from torch import Tensor

from mdtree_cli.arrays import Ints
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.replay import ReplayBuffer
from mdtree_cli.networks.decisions import STEP_LEVELS
from mdtree_cli.networks.inserter import Inserter
from mdtree_cli.networks.layers import as_array, as_tensor
from mdtree_cli.networks.model import MDTree
from mdtree_cli.networks.replay_scores import ReplayScores
from mdtree_cli.networks.thinning import thinned_replay

_CONTRAST, _LARGEST_LOG_COVER = 0.9, 0.4
_KNOWN_MARGIN = 10.0
_LEAST_WANTED = -5.0
"""A replayed tree that q overrates by more than this many nats speaks for none of its options."""
_BIAS_DECAY = 1e-3
ANCHOR = 1e-3
"""A decision's logits could all drift together, to where they are bounded. This holds them."""
_DRAWS_PER_TOPOLOGY = 16
_TOPOLOGIES_PER_STEP = 12
_ORDERS = 4


class TopologyLoss:
    """The builder's cross-entropy with the posterior p, from replayed trees and its own draws.

    Together they are a sample from p + q, so each counts p / (p + q). Where p is wide, maximum
    likelihood alone would learn the sample by heart. So a tree's pull fades as q comes to
    cover it, by a share of q / p. That changes nothing on average, since q sums to 1.

    A draw that takes a hopeless option costs the ELBO several nats for each extra Fitch step. So
    an option that no replayed tree has taken counts against them that many times over, and more
    so where those trees are most of the posterior.
    """

    def __init__(
        self,
        inserter: Inserter,
        buffer: ReplayBuffer,
        drawn: ReplayBuffer,
        log_evidence: float,
        rng: np.random.Generator,
    ) -> None:
        self._inserter, builder = inserter, inserter.builder
        like = builder.times
        parts = (buffer, drawn)
        parents = np.concatenate([part.parents for part in parts])
        shares = np.concatenate([part.weights / part.weights.sum() for part in parts])
        log_p = np.concatenate([part.log_masses for part in parts]) - log_evidence

        made = builder.replay(inserter.guide, inserter.order, parents)
        row_weights = builder.weights(inserter.order, made.decisions)
        made, log_chances = thinned_replay(made, row_weights, rng)
        self._offsets = as_tensor(-log_chances[:, None], like)
        self._scores = ReplayScores(builder, made)

        with torch.no_grad():
            log_own_shares = log_p - np.logaddexp(log_p, as_array(self._evaluate()[1])[:, 0])
            self._log_p = as_tensor(log_p[:, None], like)
            self._pulls = as_tensor((shares * np.exp(log_own_shares))[:, None], like)
            self._visits = self._scores.sum_decisions.transposed(self._pulls)
        is_wanted = (np.arange(len(parents)) < len(buffer.parents)) & (
            log_own_shares > _LEAST_WANTED
        )
        known_mass = min(np.exp(log_p[: len(buffer.parents)].clip(max=0)).sum(), 1)
        margins = np.log1p(STEP_LEVELS[made.decisions.row_level] + _KNOWN_MARGIN * known_mass**2)
        margins[made.choice_row[is_wanted[made.choice_tree]]] = 0
        self._offsets += as_tensor(margins[:, None], like)

    def __call__(self) -> Tensor:
        log_totals, log_q = self._evaluate()
        covered = (log_q.detach() - self._log_p).clamp(max=_LARGEST_LOG_COVER).exp()
        loss: Tensor = (self._pulls * (_CONTRAST * covered - 1) * log_q).sum()
        drift = (self._visits * log_totals.square()).sum()
        return loss + ANCHOR * drift + _BIAS_DECAY * self._inserter.builder.biases.square().sum()

    def _evaluate(self) -> tuple[Tensor, Tensor]:
        """Columns of each decision's log normaliser, and of each tree's log q."""
        return self._scores(self._inserter.builder.read_taxa(self._inserter.order), self._offsets)


class CompletionLoss:
    """KL(posterior || q) of the lengths and parameters, from several draws for each topology.

    Both sides are normalised over a topology's own draws. So its probability drops out, and the
    gradient's noise falls to zero as q nears the posterior.
    """

    def __init__(self, model: MDTree, parents: Ints, rng: np.random.Generator) -> None:
        self._model, self._rng, flow = model, rng, model.parameter_flow
        self._branches = model.read_branches(parents)
        n_draws = _DRAWS_PER_TOPOLOGY + min(3 * model.posterior.n_parameters, 48)
        like, shape = self._branches.features, (n_draws, len(parents))
        repeats = np.tile(np.arange(len(parents)), n_draws)
        parameters = flow.draw(len(repeats), rng)
        with torch.no_grad():
            distribution = model.branch_head(self._branches)
            # Lengths are kept without their shifts, so that only a change in those is needed later.
            lengths = np.maximum(distribution.for_trees(as_tensor(repeats, like)).draw(rng), 1e-30)
            self._lengths = as_tensor(lengths, like).unflatten(0, shape)
            self._whitened = flow.whiten(parameters).unflatten(0, shape)
            self._shift = flow.length_shift(self._whitened)
            log_drawn = distribution.log_prob(self._lengths)
            self._log_drawn = log_drawn + flow.log_prob_whitened(self._whitened)
        shifts = model.length_shifts(parents[repeats], parameters)
        drawn = Trees(parents[repeats], lengths * np.exp(shifts), parameters)
        log_jacobian = shifts.sum(axis=1) + flow.ridges.log_jacobian(parameters)
        log_joint = (model.posterior.log_joint(drawn) + log_jacobian).reshape(shape)
        self._targets = (as_tensor(log_joint, self._log_drawn) - self._log_drawn).softmax(dim=0)

    def __call__(self) -> Tensor:
        model, n_topologies = self._model, self._lengths.shape[1]
        trees = as_tensor(self._rng.permutation(n_topologies)[:_TOPOLOGIES_PER_STEP], self._lengths)
        flow, whitened, lengths = (
            model.parameter_flow,
            self._whitened[:, trees],
            self._lengths[:, trees],
        )
        undone = (self._shift[:, trees] - flow.length_shift(whitened)).float()
        log_q = model.branch_head(self._branches.for_trees(trees)).log_prob(lengths * undone.exp())
        log_q = log_q + lengths.shape[-1] * undone[..., 0] + flow.log_prob_whitened(whitened)
        change: Tensor = log_q - self._log_drawn[:, trees]
        return change.log_softmax(dim=0).mul(self._targets[:, trees]).sum(dim=0).mean().neg()


def ordering_loss(inserter: Inserter, parents: Ints, rng: np.random.Generator) -> Tensor:
    """REINFORCE for the ordering network. An order's reward is the builder's log q of the trees."""
    assert inserter.ordering is not None
    orders, builder = inserter.ordering.draw(_ORDERS, rng), inserter.builder
    rewards = np.array([builder.log_prob(inserter.guide, x, parents).mean() for x in orders])
    log_probs = torch.stack([inserter.ordering.log_prob(order) for order in orders])
    return -(as_tensor(rewards - rewards.mean(), log_probs) * log_probs).mean()
