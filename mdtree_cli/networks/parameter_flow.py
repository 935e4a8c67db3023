"""q(parameters): a Student t, bent by a small learned flow and placed by a Laplace approximation.

Straightening the ridges and whitening turn the coordinates into w. Each w_j is then shifted and
scaled by the earlier w_i that belong to its partition, and skewed. What is left is the *base*,
which has the t distribution.
"""

import math
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Bools, Floats
from mdtree_cli.networks.layers import as_array
from mdtree_cli.networks.ridges import Ridges

Batch = TypeVar("Batch", Tensor, Floats)

_FIRST_SPREAD = 0.05
_MOST_SKEW = 0.8
_OWN_GAIN, _COUPLING_GAIN, _LENGTH_GAIN = 2.0, 1.0, 2.0
"""Adam moves all weights by about as much, so these set how fast each kind is learned."""


class ParameterFlow(nn.Module):
    mask: Tensor
    length_spread: Tensor
    """About the deviation of the log tree length, given the parameters."""

    def __init__(self, centre: Floats, related: Bools) -> None:
        """`related` is (coordinates, coordinates): which pairs may bend each other."""
        super().__init__()
        size = len(centre)
        self.ridges = Ridges.none()
        self.centre = centre
        """In straight coordinates, like the factor."""
        self.factor: Floats = _FIRST_SPREAD * np.eye(size)
        """The lower Cholesky factor of the Laplace approximation's covariance."""
        # More dimensions need a lighter tail, or the spread of the radius alone would cost a nat.
        self.freedom = 8.0 + size
        self.register_buffer("mask", torch.tensor(np.triu(related, 1)).float(), persistent=False)
        self.register_buffer("length_spread", torch.tensor(_FIRST_SPREAD))
        self.own = nn.Parameter(torch.zeros(3, size))
        self.couplings = nn.Parameter(torch.zeros(3, size, size))
        self.on_lengths = nn.Parameter(torch.zeros(2, size))

    @property
    def peak(self) -> Floats:
        """The centre in the model's coordinates, as a batch of one."""
        return self.ridges.bend(self.centre[None])

    def forget(self) -> None:
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def draw(self, n_trees: int, rng: np.random.Generator) -> Floats:
        normal = rng.standard_normal((n_trees, len(self.centre)))
        mixing = rng.chisquare(self.freedom, (n_trees, 1)) / self.freedom
        return self._from_base(normal / np.sqrt(mixing))

    @torch.no_grad()
    def standardise(self, parameters: Floats) -> Floats:
        """(batch, coordinates) -> the base, in which each coordinate has the t distribution."""
        return as_array(self._to_base(self.whiten(parameters))[0])

    def step(self, parameters: Floats, sizes: Floats, rng: np.random.Generator) -> Floats:
        """A random move that is reversible under q. A size of 1 forgets the start, and 0 stays."""
        base = self.standardise(parameters)
        squares = self.freedom + (base**2).sum(axis=1)
        spread = np.sqrt(squares / rng.chisquare(self.freedom + base.shape[1], len(base)))
        noise = (sizes * spread)[:, None] * rng.standard_normal(base.shape)
        return self._from_base(np.sqrt(1 - sizes[:, None] ** 2) * base + noise)

    def whiten(self, parameters: Floats) -> Tensor:
        whitened = (self.ridges.straighten(parameters) - self.centre) @ np.linalg.inv(self.factor).T
        return torch.as_tensor(whitened, device=self.mask.device)

    def log_prob_whitened(self, whitened: Tensor) -> Tensor:
        """The density of the straight coordinates."""
        size, freedom = len(self.centre), self.freedom
        base, log_slope = self._to_base(whitened)
        constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        constant -= size / 2 * math.log(freedom * math.pi) + np.log(self.factor.diagonal()).sum()
        squares = base.square().sum(dim=-1)
        return log_slope - (squares / freedom).log1p() * ((freedom + size) / 2) + float(constant)

    @torch.no_grad()
    def log_prob(self, parameters: Floats) -> Floats:
        straight = as_array(self.log_prob_whitened(self.whiten(parameters)))
        return np.asarray(straight - self.ridges.log_jacobian(parameters))

    def length_shift(self, whitened: Tensor) -> Tensor:
        """A learned addition to all of a tree's log lengths: (..., coordinates) -> (..., 1)."""
        straight, bent, _ = _features(whitened)
        weights = (_LENGTH_GAIN * self.length_spread * self.on_lengths).double()
        return (straight @ weights[0] + bent @ weights[1])[..., None]

    def _weights(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        shift, log_scale, skew = _OWN_GAIN * self.own.double()
        couplings = _COUPLING_GAIN * (self.couplings * self.mask).double()
        return shift, log_scale, _MOST_SKEW * skew.tanh(), couplings

    def _to_base(self, whitened: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale, skew, couplings = self._weights()
        straight, bent, bounded = _features(whitened)
        log_scale = log_scale + bounded @ couplings[2]
        unit = (whitened - shift - straight @ couplings[0] - bent @ couplings[1]) / log_scale.exp()
        root = (1 + unit**2).sqrt()
        return unit + skew * (root - 1), ((skew * unit / root).log1p() - log_scale).sum(dim=-1)

    def _from_base(self, base: Floats) -> Floats:
        shift, log_scale, skew, couplings = map(as_array, self._weights())
        lifted = base + skew
        unit = (lifted - skew * np.sqrt(lifted**2 + 1 - skew**2)) / (1 - skew**2)
        features = np.zeros((3, *base.T.shape))
        for j in range(len(shift)):
            pulls = (couplings[:, None, :j, j] @ features[:, :j])[:, 0]
            scaled = unit[:, j] * np.exp(log_scale[j] + pulls[2])
            features[:, j] = _features(shift[j] + pulls[0] + pulls[1] + scaled)
        return self.ridges.bend(self.centre + features[0].T @ self.factor.T)


def _features(whitened: Batch) -> tuple[Batch, Batch, Batch]:
    """The value, a parabola that straightens out, and a line that levels off."""
    root = (4 + whitened**2) ** 0.5
    return whitened, 2 * root - 4.4, whitened / root
