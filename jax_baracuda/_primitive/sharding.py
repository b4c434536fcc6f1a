"""What explicit sharding and `shard_map` require of an operation's operand and result types."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import NamedSharding, PartitionSpec


def spec_of(aval: ShapedArray) -> tuple[Any, ...]:
    """The explicit mesh axes over which each axis is sharded, or None where it is whole."""
    spec = tuple(aval.sharding.spec.partitions)
    return spec + (None,) * (aval.ndim - len(spec))


def reductions(aval: ShapedArray) -> dict[str, frozenset]:
    """The mesh axes over which an array is "reduced" and "unreduced", if there are any."""
    marks = aval.sharding.spec, aval.manual_axis_type
    axes = {
        kind: getattr(marks[0], kind) | getattr(marks[1], kind) for kind in ("reduced", "unreduced")
    }
    return {kind: names for kind, names in axes.items() if names}


def on_each_term(
    function: Callable[..., list[Array]], operands: Sequence[Array], results: Sequence[ShapedArray]
) -> list[Array]:
    """Applies a linear function to each device's term of an unreduced first operand.

    The partitioner would add the terms up first, or take each for the sum.
    """
    mapped = jax.shard_map(
        function,
        mesh=results[0].sharding.mesh,
        in_specs=tuple(jax.typeof(each).sharding.spec for each in operands),
        out_specs=[each.sharding.spec for each in results],
    )
    with jax.disable_jit(False):
        return jax.jit(mapped, inline=True)(*operands)


def reshape_end(x: Array, kept: int, shape: tuple[int, ...]) -> Array:
    """Gives the axes after the first `kept`, which are whole, a new shape."""
    if x.shape[kept:] == shape:
        return x
    aval = jax.typeof(x)
    placed = of_result(aval, kept, len(shape), ()) if any(spec_of(aval)) else None
    return lax.reshape(x, x.shape[:kept] + shape, out_sharding=placed)


def check_reductions(name: str, operands: Sequence[Array], carried: Sequence[str]) -> None:
    """Refuses an operand that is reduced or unreduced, except for the first's `carried` kinds."""
    for i, aval in enumerate(map(jax.typeof, operands)):
        for kind, axes in reductions(aval).items():
            if i > 0 or kind not in carried:
                raise ValueError(
                    f"{name}: the operand {aval} is {kind} over {sorted(axes)}, which the "
                    f"operation cannot keep. Use jax.sharding.reshard with no `{kind}` axes, or "
                    "inside shard_map, jax.lax.psum or jax.lax.pcast."
                )


def summed(x: Array) -> Array:
    """`x` with the sum done that an unreduced sharding has put off."""
    sharding = jax.typeof(x).sharding
    if not sharding.spec.unreduced:
        return x
    return jax.sharding.reshard(x, sharding.update(spec=PartitionSpec(*sharding.spec.partitions)))


def align(
    name: str, operands: Sequence[Array], row_ndims: Sequence[int], batch_ndim: int
) -> Sequence[Array]:
    """Gives all operands the same batch sharding and the same varying mesh axes.

    Neither moves data. Both are traced, so that their transposes sum a shared operand's gradient.
    """
    avals = [jax.typeof(operand) for operand in operands]
    mesh = next((aval.sharding.mesh for aval in avals if not aval.sharding.mesh.empty), None)
    if mesh is None or len(operands) == 1:
        return operands

    specs = [spec_of(aval) for aval in avals]
    batches = [spec[: len(spec) - ndim] for spec, ndim in zip(specs, row_ndims, strict=True)]
    common = tuple(
        next((batch[axis] for batch in batches if batch and batch[axis]), None)
        for axis in range(batch_ndim)
    )
    used = jax.tree.leaves(common)
    if len(set(used)) < len(used) or any(
        own not in (None, common[axis]) for batch in batches for axis, own in enumerate(batch)
    ):
        raise ValueError(
            f"{name}: the operands' batch axes are sharded in different ways: "
            f"{', '.join(map(str, avals))}. Use jax.sharding.reshard to make them agree."
        )
    varying = frozenset().union(*(aval.manual_axis_type.varying for aval in avals))

    aligned = []
    for operand, aval, spec, batch in zip(operands, avals, specs, batches, strict=True):
        if batch and batch != common:
            wanted = aval.sharding.spec.update(partitions=(*common, *spec[batch_ndim:]))
            operand = jax.sharding.reshard(operand, NamedSharding(mesh, wanted))
        missing = varying - aval.manual_axis_type.varying
        if missing:
            names = tuple(axis for axis in mesh.axis_names if axis in missing)
            operand = lax.pcast(operand, names, to="varying")
        aligned.append(operand)
    return aligned


def check_rows(
    name: str, avals: Sequence[ShapedArray], row_ndims: Sequence[int], carried: Sequence[int] = ()
) -> None:
    """Refuses a row that is explicitly sharded, except along the first operand's `carried` axes.

    Another operand with such a row has those too.
    """
    for aval, row_ndim in zip(avals, row_ndims, strict=True):
        for axis in range(-row_ndim, 0):
            if spec_of(aval)[axis] and (row_ndim != row_ndims[0] or axis not in carried):
                raise ValueError(
                    f"{name}: axis {aval.ndim + axis} of the operand {aval} is sharded, and the "
                    "operation needs it whole. Use jax.sharding.reshard to replicate that axis."
                )


def of_result(
    first: ShapedArray, batch_ndim: int, row_ndim: int, carried: Sequence[int]
) -> NamedSharding:
    """The sharding of a result: the first operand's along the batch and the `carried` axes."""
    spec = spec_of(first)
    row = [spec[axis] if axis in carried else None for axis in range(-row_ndim, 0)]
    return first.sharding.update(
        spec=first.sharding.spec.update(partitions=(*spec[:batch_ndim], *row))
    )
