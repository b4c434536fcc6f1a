"""Turns the description of an operation into a JAX primitive with all its transformations.

An operation acts on the trailing axes of its operands, the *row*. Whatever comes before the row
is the *batch*, which is the same for all operands and results, except that a *shared* operand may
have none. No parameter mentions the batch, so one rule each serves `vmap` and sharding.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from jax_baracuda._arguments.checks import Implementation
from jax_baracuda._numerics import dtypes
from jax_baracuda._primitive import lowering
from jax_baracuda._primitive import sharding as _sharding

# Past this XLA's own size arithmetic overflows, which ends the process.
_MAX_BYTES = 2**60


@dataclasses.dataclass(frozen=True)
class Operation(abc.ABC):
    """An operation with its static parameters. Calling it applies it to arrays."""

    # Names the primitive.
    name: ClassVar[str]
    # Exported programs store the target with its operands, results and attributes: once it is
    # released, a change to any of them needs a new version.
    target: ClassVar[str]
    # The positions of the operands that may lack the batch axes.
    shared: ClassVar[tuple[int, ...]] = ()
    # Which of the sharding marks "reduced" and "unreduced" its first operand may pass on.
    carries: ClassVar[tuple[str, ...]] = ()
    primitive: ClassVar[Primitive]

    implementation: Implementation
    # The public function that errors name, if it is not `name`.
    caller: str | None = dataclasses.field(default=None, kw_only=True)

    @property
    def function(self) -> str:
        return self.caller or self.name

    @abc.abstractmethod
    def row_ndims(self) -> tuple[int, ...]:
        """The rank of each operand's row."""

    @abc.abstractmethod
    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        """The row of each result, given those of the operands."""

    @abc.abstractmethod
    def xla(self, *operands: Array) -> Sequence[Array]:
        """The operation in plain JAX."""

    @abc.abstractmethod
    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        """The dtype that rules the native kernels out for a first operand of `dtype`, if any."""

    def target_takes(self, *rows: ShapedArray) -> bool:
        """Whether the target serves these rows. If not, `xla` has to call a kernel of its own."""
        return True

    def fuses(self) -> bool:
        """Whether the kernel runs only where XLA leaves the call alone."""
        return False

    def carried_axes(self) -> Sequence[int]:
        """The row axes, counted from the end, whose explicit sharding the result keeps."""
        return ()

    def attributes(self) -> dict[str, Any]:
        """The attributes of the FFI call."""
        return {}

    def aliases(self) -> dict[int, int]:
        """Maps each operand whose buffer a result may take to that result."""
        return {}

    def workspace_bytes(self, *rows: ShapedArray) -> int | None:
        """The scratch memory for one row, or None if the target has no workspace.

        Exported programs store it, so it is a generous formula that holds for symbolic sizes,
        and the planner fits whatever it is given.
        """
        return None

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        """The results and their tangents. This default suits a linear operation."""
        linear = [
            primal if tangent.dtype == jax.dtypes.float0 else tangent
            for primal, tangent in zip(primals, map(ad.instantiate_zeros, tangents), strict=True)
        ]
        return self(*primals), self(*linear)

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        """The cotangent of each operand that is an `ad.UndefinedPrimal`."""
        raise TypeError(f"{self.name} is not linear and has no transpose. Use jax.vjp instead.")

    def __call__(self, *operands: Array) -> list[Array]:
        self._check_dtype(operands[0].dtype)
        _sharding.check_reductions(self.function, operands, self.carries)
        batch_ndim = operands[0].ndim - self.row_ndims()[0]
        aligned = _sharding.align(self.function, operands, self.row_ndims(), batch_ndim)
        if jax.typeof(aligned[0]).sharding.spec.unreduced:
            results = _result_types(*map(jax.typeof, aligned), op=self)
            return _sharding.on_each_term(self, aligned, results)
        return self.primitive.bind(*aligned, op=self)

    def _check_dtype(self, dtype: np.dtype) -> None:
        unsupported = self.unsupported_dtype(dtype)
        if self.implementation == "native" and unsupported is not None:
            raise TypeError(
                f'{self.function}: `implementation` is "native", but there is no kernel for '
                f"{unsupported}. Use implementation=None, which falls back to XLA."
            )

    def split(self, avals: Sequence[Any]) -> tuple[tuple[int, ...], list[ShapedArray]]:
        """The batch's shape and the operands' rows."""
        rows = [
            ShapedArray(aval.shape[aval.ndim - ndim :], aval.dtype, aval.weak_type)
            for aval, ndim in zip(avals, self.row_ndims(), strict=True)
        ]
        return avals[0].shape[: avals[0].ndim - rows[0].ndim], rows

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        cls.primitive = primitive = Primitive(f"jax_baracuda_{cls.name}")
        primitive.multiple_results = True
        primitive.def_impl(_evaluate)
        primitive.def_abstract_eval(_result_types)
        ad.primitive_jvps[primitive] = _jvp
        ad.primitive_transposes[primitive] = _transpose
        batching.fancy_primitive_batchers[primitive] = _batch
        vars(primitive).update(is_high=_has_terms, to_lojax=_on_terms)
        lowering.register(primitive)


def zero_tangent(primal: Array) -> ad.Zero:
    return ad.Zero(jax.typeof(primal).to_tangent_aval())


@functools.partial(jax.jit, static_argnums=0)
def _compiled(op: Operation, *operands: Array) -> list[Array]:
    return op.primitive.bind(*operands, op=op)


def _evaluate(*operands: Array, op: Operation) -> list[Array]:
    # On a NaN, `jit` would call this again to find where it came from, and so on without end.
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        results = _compiled(op, *operands)
    for kind, switch in (("nan", jax.debug_nans), ("inf", jax.debug_infs)):
        if switch.value and any(_holds(kind, result) for result in results):
            raise FloatingPointError(f"invalid value ({kind}) encountered in {op.function}")
    return results


def _holds(kind: str, x: Array) -> bool:
    is_kind = {"nan": np.isnan, "inf": np.isinf}[kind]
    shards = (jax.device_get(shard.data) for shard in x.addressable_shards)
    return dtypes.is_inexact(x.dtype) and any(is_kind(shard).any() for shard in shards)


def _result_types(*avals: ShapedArray, op: Operation) -> list[ShapedArray]:
    batch, rows = op.split(avals)
    _sharding.check_rows(op.function, avals, op.row_ndims(), op.carried_axes())
    results = []
    for row in op.result_rows(*rows):
        shape = (*batch, *row.shape)
        lengths = [length for length in shape if isinstance(length, int) and length]
        if math.prod(lengths) * row.dtype.itemsize > _MAX_BYTES:
            raise ValueError(
                f"{op.function}: the result would be {row.dtype}{list(shape)}, which is too large "
                "to index. Ask for fewer repeats or a smaller size."
            )
        sharding = _sharding.of_result(avals[0], len(batch), row.ndim, op.carried_axes())
        results.append(avals[0].update(shape, row.dtype, row.weak_type, sharding=sharding))
    return results


def _has_terms(*avals: ShapedArray, op: Operation) -> bool:
    """JAX 0.12 turns an unreduced array into its terms before it lowers a program."""
    return avals[0].is_high


def _on_terms(x: Array, *others: Array, op: Operation) -> list[Array]:
    results = _result_types(*map(jax.typeof, (x, *others)), op=op)
    terms = op(*jax.typeof(x).lower_val(x), *others)
    return [aval.raise_val(term) for aval, term in zip(results, terms, strict=True)]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], op: Operation) -> tuple[list, list]:
    if dtypes.is_inexact(primals[0].dtype):
        return op.jvp(primals, tangents)
    results = op(*primals)
    return results, list(map(zero_tangent, results))


def _transpose(cotangents: Sequence[Any], *operands: Any, op: Operation) -> Sequence[Array | None]:
    if isinstance(cotangents[0], ad.Zero) or cotangents[0].size == 0:
        return [None] * len(operands)
    return op.transpose(cotangents[0], *operands)


def _batch(
    axis: Any, operands: Sequence[Array], dims: Sequence[int | None], op: Operation
) -> tuple[list[Array], list[int | None]]:
    if all(dim is None for dim in dims):
        results = op(*operands)
        return results, [None] * len(results)

    def mapped(i: int) -> Array:
        return batching.bdim_at_front(operands[i], dims[i], axis.size, axis.explicit_mesh_axis)

    batched = [mapped(0)]
    batch = batched[0].shape[: batched[0].ndim - op.row_ndims()[0]]
    for i, row_ndim in enumerate(op.row_ndims()[1:], start=1):
        if i in op.shared and dims[i] is None and operands[i].ndim == row_ndim:
            batched.append(operands[i])
            continue
        operand = mapped(i)
        if operand.ndim - row_ndim < len(batch):  # It was shared until now.
            operand = lax.expand_dims(operand, range(1, len(batch)))
            operand = jnp.broadcast_to(operand, batch + operand.shape[len(batch) :])
        batched.append(operand)
    results = op(*batched)
    return results, [0] * len(results)
