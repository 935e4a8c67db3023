"""Tensors that act as if on another device, so that the networks' use of one can be tested.

Their values are on the CPU, but as with CUDA they mix with no CPU tensors and have no `numpy()`.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "meta"
aten = torch.ops.aten
TAKE_CPU_INDICES = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=NAME)
        tensor.values_here = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


class Elsewhere(TorchDispatchMode):
    """Within this, on this thread, tensors that are put on the device `NAME` are `Remote`."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


def dispatch(operation, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    is_remote = any(isinstance(tensor, Remote) for tensor in tensors)
    is_local = any(not isinstance(tensor, Remote) and tensor.dim() for tensor in tensors)
    may_mix = operation is aten.copy_.default or (
        operation in TAKE_CPU_INDICES and isinstance(args[0], Remote)
    )
    assert may_mix or not (is_remote and is_local), f"{operation} mixes devices"
    if kwargs.get("device") is not None:
        is_remote, kwargs = kwargs["device"].type == NAME, kwargs | {"device": torch.device("cpu")}
    local_args, kwargs = tree_map_only(Remote, lambda x: x.values_here, (args, kwargs))
    result = operation(*local_args, **kwargs)
    if operation._schema.is_mutable:
        return args[0]
    return tree_map_only(torch.Tensor, Remote, result) if is_remote else result
