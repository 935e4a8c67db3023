"""Adam. Importing `torch.optim` loads torch's compiler, which costs as much as a small fit."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from mdtree_cli.arrays import Arrays
from mdtree_cli.networks.layers import as_array

_MOMENTUM = 0.9


class Adam:
    def __init__(
        self,
        parameters: Iterable[Tensor],
        floor: float = 1e-8,
        clip: float | None = None,
        memory: float = 0.99,
    ) -> None:
        """Gradients well below `floor` move their weights in proportion, not by whole steps.

        One whose norm is above `clip` is scaled down to that.
        """
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._mean, self._square = self._parameters[0].new_zeros(2, sum(self._sizes))
        self._floor, self._clip, self._memory = floor, clip, memory
        self._steps = 0

    def descend(self, loss: Tensor, rate: float) -> None:
        """Take one step. A gradient whose squared norm is not finite changes nothing."""
        parts = torch.autograd.grad(loss, self._parameters)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        squared_norm = gradient @ gradient
        if not squared_norm.isfinite():
            return
        if self._clip:
            gradient *= (self._clip / squared_norm.sqrt()).clamp(max=1)
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - self._memory)
        scale = (self._square / (1 - self._memory**self._steps)).sqrt_().add_(self._floor)
        changes = (self._mean / scale).split(self._sizes)
        with torch.no_grad():
            for parameter, change in zip(self._parameters, changes, strict=True):
                parameter.view(-1).sub_(change, alpha=rate / (1 - _MOMENTUM**self._steps))

    def export(self) -> Arrays:
        moments = as_array(torch.stack([self._mean, self._square]))
        return {"moments": moments, "steps": np.array([self._steps])}

    def restore(self, arrays: Arrays) -> None:
        self._mean, self._square = self._mean.new_tensor(arrays["moments"])
        self._steps = int(arrays["steps"][0])
