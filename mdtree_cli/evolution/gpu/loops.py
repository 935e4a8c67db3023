"""`range` on a GPU, with one 32-bit counter.

Numba's own has two of 64 bits, and a branch that the GPU's compiler does not see through.
"""

from typing import Any

from numba.cuda import cgutils, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import (
    core_models,
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    register_model,
)


class _StepsType(types.SimpleIteratorType):  # type: ignore[misc]
    pass


class _StepsModel(core_models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, steps: _StepsType) -> None:
        fields = [(name, types.int32) for name in ("start", "stop", "step")]
        super().__init__(manager, steps, [*fields, ("next", types.CPointer(types.int32))])


_STEPS = _StepsType("steps", types.intp)
register_model(_StepsType)(_StepsModel)
make_attribute_wrapper(_StepsType, "start", "start")


@intrinsic  # type: ignore[untyped-decorator]
def steps(_: Any, *bounds: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0], strict=True)
        values = [context.cast(builder, value, kind, types.int32) for value, kind in given]
        zero, one = (context.get_constant(types.int32, number) for number in (0, 1))
        values = [zero, *values] if len(values) == 1 else values
        made = cgutils.create_struct_proxy(_STEPS)(context, builder)
        made.start, made.stop, made.step = [*values, one][:3]
        return made._getvalue()

    return _STEPS(types.StarArgTuple.from_types(bounds)), emit


@lower_builtin("getiter", _StepsType)  # type: ignore[untyped-decorator]
def _begin(context: Any, builder: Any, _: Any, args: Any) -> Any:
    loop = cgutils.create_struct_proxy(_STEPS)(context, builder, args[0])
    loop.next = cgutils.alloca_once_value(builder, loop.start)
    return loop._getvalue()


@lower_builtin("iternext", _StepsType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, _: Any, args: Any, result: Any) -> None:
    loop = cgutils.create_struct_proxy(_STEPS)(context, builder, args[0])
    value, rises = builder.load(loop.next), builder.icmp_signed(">", loop.step, loop.step.type(0))
    ends = (builder.icmp_signed(sign, value, loop.stop) for sign in "<>")
    result.set_valid(builder.select(rises, *ends))
    result.yield_(context.cast(builder, value, types.int32, types.intp))
    builder.store(builder.add(value, loop.step, flags=["nsw"]), loop.next)
