"""Lowers an operation to its FFI call or to its XLA form."""

import contextvars
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.extend.mlir.dialects import sdy
from jax.interpreters import mlir

from jax_baracuda._numerics.machine import machine_for
from jax_baracuda._primitive.choice import Route, choose
from jax_baracuda._primitive.fusing import FusingOperation
from jax_baracuda._primitive.fusion import marks
from jax_baracuda._primitive.operation import Composite, Operation

# A `mlir.LoweringRuleContext`, whose annotations leave out that its types have shapes.
Context = Any

# The attribute of a call that stands in for an XLA form.
FUSES = "jax_baracuda.fuses"
_planning = contextvars.ContextVar("planning", default=False)


def lower_for_planning(traced: jax.stages.Traced, platform: str) -> ir.Module:
    """Lowers every call that may run a kernel to that kernel.

    JAX caches what a trace is lowered to, so `traced` must serve no other purpose.
    """

    def lower() -> Any:
        _planning.set(True)
        return traced.lower(lowering_platforms=(platform,)).compiler_ir()

    return contextvars.copy_context().run(lower)


def register(primitive: Primitive) -> None:
    mlir.register_lowering(primitive, functools.partial(_lower, None))
    for platform in ("cpu", "cuda"):
        mlir.register_lowering(primitive, functools.partial(_lower, platform), platform=platform)


def _lower(platform: str | None, ctx: Context, *operands: ir.Value, op: Operation) -> list[Any]:
    platform = platform or ", ".join(ctx.platforms or ctx.module_context.platforms)
    route = choose(op, ctx.avals_in, ctx.avals_out, platform)
    if route is Route.KERNEL and isinstance(op, Composite):
        results = _lower_untyped(functools.partial(op.steps, platform), ctx, operands)
    elif route is Route.KERNEL or (route is Route.FUSING and _planning.get()):
        results = _lower_native(ctx, operands, op, fuses=route is Route.FUSING)
    else:
        results = _lower_untyped(_xla_form(platform, ctx, op, route), ctx, operands)
    return [
        lower_with_sharding_in_types(ctx, result, aval)
        for result, aval in zip(results, ctx.avals_out, strict=True)
    ]


def _xla_form(platform: str, ctx: Context, op: Operation, route: Route) -> Callable:
    if all(aval.size == 0 for aval in ctx.avals_out):
        return lambda *_: [jnp.zeros(aval.shape, aval.dtype) for aval in ctx.avals_out]
    if not isinstance(op, FusingOperation):
        return op.xla
    exporting = ctx.module_context.lowering_parameters.for_export
    form = functools.partial(op.form, machine=machine_for(platform, exporting))
    # An export may be compiled in a process without the library, where a mark could draw a kernel
    # call from the compilation cache.
    if route is Route.XLA or exporting:
        return lambda x: [form(x)]

    def marked_form(x: Array) -> list[Array]:
        fit = functools.partial(op.kernel, x.dtype)
        return [marks.marked(form, jax.typeof(x), op.name, fit, platform)(x)]

    return marked_form


def _lower_untyped(function: Callable, ctx: Context, operands: Sequence[ir.Value]) -> list[Any]:
    """Lowers `function` with the mesh taken out of its types.

    The primitive has already typed its results, so an XLA form needs no sharding annotations.
    """
    untyped = ctx.replace(
        avals_in=[ShapedArray(aval.shape, aval.dtype) for aval in ctx.avals_in],
        avals_out=[ShapedArray(aval.shape, aval.dtype) for aval in ctx.avals_out],
    )
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        return list(mlir.lower_fun(function)(untyped, *operands))


def _lower_native(
    ctx: Context, operands: Sequence[ir.Value], op: Operation, fuses: bool
) -> list[Any]:
    batch, rows = op.split(ctx.avals_in)
    results = [ShapedArray(aval.shape, aval.dtype) for aval in ctx.avals_out]
    workspace = op.workspace_bytes(*rows)
    if workspace is not None:
        results.append(ShapedArray((*batch, workspace), np.uint8))

    # The partitioner slices every operand but a scalar along the batch, shared or not, and it
    # drops aliases. Those costs are paid only by a program that has devices to split over.
    costly = op.aliases() or any(
        0 < aval.ndim == row.ndim for aval, row in zip(ctx.avals_in, rows, strict=True)
    )
    static = all(isinstance(length, int) for aval in (*rows, *results) for length in aval.shape)
    partitioned = bool(batch) and static and (not costly or _has_devices_to_split_over(ctx))

    # The partitioner of JAX 0.10 gathers an operand that has only batch axes, so it gets one more.
    unit = (1,) if partitioned and rows[0].ndim == 0 else ()
    results[0] = ShapedArray(results[0].shape + unit, results[0].dtype)

    def call(x: Array, *others: Array) -> Sequence[Array]:
        if partitioned:
            others = tuple(
                jnp.broadcast_to(array, batch + row.shape) if array.ndim else array
                for array, row in zip(others, rows[1:], strict=True)
            )
        ffi_call = jax.ffi.ffi_call(op.target, results, input_output_aliases=op.aliases())
        first, *rest = ffi_call(lax.reshape(x, x.shape + unit), *others, **op.attributes())
        return [lax.reshape(first, ctx.avals_out[0].shape), *rest][: len(ctx.avals_out)]

    values = _lower_untyped(call, ctx, operands)
    custom_call = (values[0].owner.operands[0] if unit else values[0]).owner
    if partitioned:
        _mark_batch_axes(custom_call, len(batch))
    if fuses:
        custom_call.attributes[FUSES] = ir.UnitAttr.get()
    return values


def _has_devices_to_split_over(ctx: Context) -> bool:
    context: Any = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return any(sizes[axis] > 1 for axis in sizes if axis not in context.manual_axes)
    return context.num_devices > 1


def _mark_batch_axes(call: Any, batch_ndim: int) -> None:
    """Tells XLA that `call` may run on shards of its first `batch_ndim` axes."""
    shapes = [value.type.shape for value in (*call.operands, *call.results)]
    sizes = list(shapes[0][:batch_ndim])
    mappings = []
    for shape in shapes:
        # Shardy relates axes through factors. Every row axis gets one of its own.
        factors = itertools.chain(range(batch_ndim), itertools.count(len(sizes)))
        axes = [sdy.DimMappingAttr.get(factor_indices=[next(factors)]) for _ in shape]
        mappings.append(sdy.TensorMappingAttr.get(dim_mappings=axes))
        sizes += shape[batch_ndim:]
    call.attributes["sdy.sharding_rule"] = sdy.OpShardingRuleAttr.get(
        factor_sizes=sizes,
        operand_mappings=mappings[: len(call.operands)],
        result_mappings=mappings[len(call.operands) :],
        need_replication_factors=list(range(batch_ndim, len(sizes))),
        is_custom=True,
    )
    call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(
        {"num_batch_dims": ir.StringAttr.get(str(batch_ndim))}
    )
