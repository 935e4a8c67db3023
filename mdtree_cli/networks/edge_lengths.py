"""PhyloGFN's two distributions for the length of a new edge. Each reads a network's outputs."""

import math

import numpy as np
import torch
from torch import Tensor

from mdtree_cli.arrays import Floats
from mdtree_cli.networks.layers import as_array, as_tensor
from mdtree_cli.networks.log_normal_head import LogNormals


def draw_classes(logits: Tensor, rng: np.random.Generator) -> Tensor:
    """One along the last axis."""
    return (logits.double() + as_tensor(rng.gumbel(size=logits.shape), logits.double())).argmax(-1)


class Mixture:
    """Of log-normals."""

    def __init__(self, components: int) -> None:
        self.n_outputs = 3 * components

    def log_prob(self, outputs: Tensor, lengths: Tensor) -> Tensor:
        logits, parts = self._read(outputs)
        return (logits.log_softmax(-1) + parts.log_densities(lengths[..., None])).logsumexp(-1)

    def draw(self, outputs: Tensor, rng: np.random.Generator) -> Floats:
        logits, parts = self._read(outputs)
        chosen = draw_classes(logits, rng)[..., None]
        return LogNormals(*(field.gather(-1, chosen)[..., 0] for field in parts)).draw(rng)

    def _read(self, outputs: Tensor) -> tuple[Tensor, LogNormals]:
        logits, medians, spreads = outputs.chunk(3, dim=-1)
        # They start apart, or they would all learn the same.
        apart = torch.linspace(-1.5, 1.5, medians.shape[-1] + 2, device=medians.device)[1:-1]
        return logits, LogNormals.of(medians + apart, spreads)


class Bins:
    """Of one width, and uniform within. The last has no end, so that every length is possible."""

    def __init__(self, count: int, width: float) -> None:
        self.n_outputs, self._width = count, width
        self._last_start = (count - 1) * width
        """Beyond it the density is exponential, with this as its mean."""

    def log_prob(self, outputs: Tensor, lengths: Tensor) -> Tensor:
        bins = (lengths / self._width).clamp(max=self.n_outputs - 1).long()
        in_last = 1 - lengths / self._last_start - math.log(self._last_start)
        within = torch.where(bins == self.n_outputs - 1, in_last, -math.log(self._width))
        return outputs.log_softmax(-1).gather(-1, bins[..., None])[..., 0] + within

    def draw(self, outputs: Tensor, rng: np.random.Generator) -> Floats:
        bins = as_array(draw_classes(outputs, rng))
        in_last = self._last_start * (1 + rng.standard_exponential(bins.shape))
        within = (bins + 1 - rng.random(bins.shape)) * self._width
        return np.where(bins == self.n_outputs - 1, in_last, within)
