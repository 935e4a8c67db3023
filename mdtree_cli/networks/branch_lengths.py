"""q(lengths | topology, parameters): a chain of Gamma-and-exponential mixtures down the tree.

A Gamma of shape above 1 vanishes at zero, where a branch's posterior often does not, and that
alone would give the weights an infinite variance. So each length is a Gamma with some share of
an exponential. Neighbouring branches compete for the same changes, so each is scaled by how
long its two *leaders* came out: the edge above it, and its sibling if that is numbered higher.
Where rates vary among sites, all branches also grow and shrink together, more than such a chain
allows. So the whole tree is then rescaled, to *stretch* the deviation in the log of its length.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mdtree_cli.arrays import Floats
from mdtree_cli.networks.layers import as_array

_LARGEST_SURPRISE = 3.5
_SHORTEST = 1e-300


class BranchLengths(NamedTuple):
    """Each field is (trees, edges), or broadcasts to the lengths that it is used with."""

    log_shape: Tensor
    log_mean: Tensor
    exponential_logit: Tensor
    exponential_log_ratio: Tensor
    """The log of the exponential's mean over the Gamma's."""
    parent_pull: Tensor
    sibling_pull: Tensor
    """The change in the log of this edge's scale for each deviation in that leader's length."""
    parent: Tensor
    sibling: Tensor
    log_stretch: Tensor
    """(trees, 1)"""

    def for_trees(self, trees: Tensor) -> "BranchLengths":
        return BranchLengths(*(field[trees] for field in self))

    def log_prob(self, lengths: Tensor) -> Tensor:
        """(..., trees, edges) -> (..., trees)."""
        shape = self.log_shape.exp()
        deviation = (
            lengths.sum(-1, keepdim=True) / self.log_mean.exp().sum(-1, keepdim=True)
        ).log()
        undone = deviation * (-self.log_stretch).expm1()
        log_jacobian = (lengths.shape[-1] * undone - self.log_stretch)[..., 0]
        lengths = lengths * undone.exp()
        relative = lengths * (-self.log_mean).exp()
        surprise = ((relative - 1) * shape.sqrt()).clamp(-_LARGEST_SURPRISE, _LARGEST_SURPRISE)
        shift = self.parent_pull * surprise.gather(-1, self.parent.expand_as(surprise))
        shift = shift + self.sibling_pull * surprise.gather(-1, self.sibling.expand_as(surprise))
        log_scale = self.log_mean + shift
        log_unit = lengths.log() - log_scale
        unit = log_unit.exp()
        log_exponential_share = torch.nn.functional.logsigmoid(self.exponential_logit)
        gamma_constant = shape * self.log_shape - shape.lgamma() - self.exponential_logit
        gamma = (shape - 1) * log_unit - shape * unit + gamma_constant
        exponential = -self.exponential_log_ratio - unit * (-self.exponential_log_ratio).exp()
        per_edge = torch.logaddexp(gamma, exponential) - log_scale
        return per_edge.sum(dim=-1) + log_exponential_share.sum(dim=-1) + log_jacobian

    def draw(self, rng: np.random.Generator) -> Floats:
        log_shape, log_mean, logit, log_ratio, parent_pull, sibling_pull, parent, sibling = (
            np.ascontiguousarray(as_array(field).T) for field in self[:-1]
        )
        shape = np.exp(log_shape)
        exponential = rng.logistic(size=shape.shape) < logit
        relative = rng.standard_gamma(np.where(exponential, 1.0, shape))
        relative *= np.where(exponential, np.exp(log_ratio), 1 / shape)
        surprise, trees = np.zeros_like(shape), np.arange(shape.shape[1])
        for edge in (0, *range(len(shape) - 1, 0, -1)):
            shift = parent_pull[edge] * surprise[parent[edge], trees]
            relative[edge] *= np.exp(shift + sibling_pull[edge] * surprise[sibling[edge], trees])
            deviations = (relative[edge] - 1) * np.sqrt(shape[edge])
            surprise[edge] = deviations.clip(-_LARGEST_SURPRISE, _LARGEST_SURPRISE)
        means = np.exp(log_mean)
        lengths = relative * means
        lengths *= (lengths.sum(axis=0) / means.sum(axis=0)) ** np.expm1(
            as_array(self.log_stretch).T
        )
        return np.ascontiguousarray(np.maximum(lengths, _SHORTEST).T)
