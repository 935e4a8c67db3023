"""Small pieces that several networks use."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mdtree_cli.arrays import Arrays, Ints
from mdtree_cli.compiled import kernel


def as_tensor(values: NDArray[Any], like: Tensor) -> Tensor:
    """On the device of `like`, and in its precision if the values are real."""
    dtype = like.dtype if values.dtype.kind == "f" else None
    return torch.as_tensor(values, dtype=dtype, device=like.device)


def as_array(values: Tensor) -> NDArray[Any]:
    return values.detach().cpu().numpy()


def export_weights(network: nn.Module) -> Arrays:
    return {name: as_array(values).copy() for name, values in network.state_dict().items()}


def restore_weights(network: nn.Module, weights: Arrays) -> None:
    network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})


def time_encoding(times: Tensor, width: int) -> Tensor:
    """Sinusoids of times in [0, 1]: (...) -> (..., width)."""
    angles = times[..., None] * torch.logspace(0, 2, width // 2, device=times.device)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def quiet_linear(n_in: int, n_out: int, scale: float = 0.1) -> nn.Linear:
    """An output layer that starts near zero, so that its network starts as a small correction."""
    layer = nn.Linear(n_in, n_out)
    with torch.no_grad():
        layer.weight.mul_(scale)
        layer.bias.zero_()
    return layer


class GroupSum:
    """Sums of fixed groups of rows: a sparse matrix of ones, applied on the left.

    Its gradient is another such sum, over groups worked out once. On a CPU that is many times
    faster than the scatter that torch would use.
    """

    def __init__(self, members: Ints, offsets: Ints, n_rows: int, device: torch.device) -> None:
        self._members, self._offsets = members.astype(np.int32), offsets.astype(np.int32)
        self._n_rows, self._device = n_rows, device
        self._on_device = [torch.from_numpy(x).to(device) for x in (self._members, self._offsets)]

    def __call__(self, rows: Tensor) -> Tensor:
        """(rows, width) -> (groups, width)."""
        return linear_map(rows, self._sum, lambda gradient: self.transposed._sum(gradient))

    @cached_property
    def transposed(self) -> "GroupSum":
        members, offsets = _transpose(self._members, self._offsets, self._n_rows)
        return GroupSum(members, offsets, len(self._offsets) - 1, self._device)

    def _sum(self, rows: Tensor) -> Tensor:
        members, offsets = self._on_device
        return nn.functional.embedding_bag(
            members, rows.detach().contiguous(), offsets, mode="sum", include_last_offset=True
        )


def linear_map(
    values: Tensor, apply: Callable[[Tensor], Tensor], adjoint: Callable[[Tensor], Tensor]
) -> Tensor:
    mapped: Tensor = _LinearMap.apply(values, apply, adjoint)  # type: ignore[no-untyped-call]
    return mapped


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        values: Tensor,
        apply: Callable[[Tensor], Tensor],
        adjoint: Callable[[Tensor], Tensor],
    ) -> Tensor:
        context.adjoint = adjoint
        return apply(values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.adjoint(gradients[0]), None, None


@kernel
def _transpose(members: Ints, offsets: Ints, n_rows: int) -> tuple[Ints, Ints]:
    starts = np.zeros(n_rows + 2, np.int32)
    for member in members:
        starts[member + 2] += 1
    for row in range(n_rows):
        starts[row + 2] += starts[row + 1]
    groups = np.empty(len(members), np.int32)
    for group in range(len(offsets) - 1):
        for entry in range(offsets[group], offsets[group + 1]):
            groups[starts[members[entry] + 1]] = group
            starts[members[entry] + 1] += 1
    return groups, starts[:-1]
