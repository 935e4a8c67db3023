"""Arrays that all threads of a block keep in common, such as the tree in hand.

Every thread runs the kernel's scalar code, so each writes the same value to the same place. That
goes wrong only if one writes while another has yet to read the old value. So a write to a common
array first waits for the block's other threads.
"""

import operator
from typing import Any

from numba import cuda
from numba.cuda import types
from numba.cuda.extending import core_models, intrinsic, lower_builtin, register_model


class _CommonType(types.Array):  # type: ignore[misc]
    def __init__(self, plain: Any) -> None:
        super().__init__(plain.dtype, plain.ndim, plain.layout, name=f"common {plain}")

    @property
    def key(self) -> tuple[Any, ...]:
        return (*super().key, "common")


register_model(_CommonType)(core_models.ArrayModel)


@intrinsic  # type: ignore[untyped-decorator]
def common(_: Any, array: Any) -> tuple[Any, Any]:
    return _CommonType(array)(array), lambda context, builder, signature, args: args[0]


@lower_builtin(operator.setitem, _CommonType, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    context.compile_internal(builder, _wait, types.none(), ())
    plain = signature.replace(args=(signature.args[0].copy(), *signature.args[1:]))
    return context.get_function(operator.setitem, plain)(builder, args)


def _wait() -> None:
    cuda.syncthreads()
