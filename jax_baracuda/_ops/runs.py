"""`Runs`: the result of a run-length encoding."""

import dataclasses
import dis
import functools
import sys
import types
from collections.abc import Iterator
from typing import NoReturn

import jax
from jax import Array

from jax_baracuda._arguments.arrays import describe

_BY_NAME = "Read the fields by name: values, counts, num_runs, index and inverse."


@functools.lru_cache(maxsize=256)
def _number_of_targets(code: types.CodeType, offset: int) -> int | None:
    """How many names the instruction at `offset` unpacks into, if that is what it does."""
    found = next((each for each in dis.get_instructions(code) if each.offset == offset), None)
    return found.argval if found and found.opname == "UNPACK_SEQUENCE" else None


def _check_unpacking(caller: types.FrameType) -> None:
    """Python's own error for the wrong number of names cannot be caught, and names no field."""
    if (count := _number_of_targets(caller.f_code, caller.f_lasti)) not in (None, 3):
        raise ValueError(
            f"Runs unpacks as `values, counts, num_runs`, and not into {count}. {_BY_NAME}"
        )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Runs:
    """The runs of each row, in a static number of slots: what `unique_consecutive` returns.

    It is an immutable pytree that unpacks as `values, counts, num_runs`. One that holds `index`
    or `inverse` refuses to unpack, since `jnp.unique` returns those in another order. All fields
    but `values` are int32. The constructor is not public, and later releases may add fields.

    Attributes:
        values: `[..., size]`, and then any axes of a key. Each run's first element, bit for bit,
            then `fill_value`.
        counts: `[..., size]`. Each run's length, then 0.
        num_runs: `[...]`. The true number of runs, also where it exceeds `size`.
        index: `[..., size]` or `None`. Where each run starts, then the row's length.
        inverse: `[..., N]` or `None`. Each element's slot, or `size` if it is in none.

    Examples:
        >>> values, counts, num_runs = jb.unique_consecutive(jnp.array([7, 7, 8]))
        >>> values[:num_runs], counts[:num_runs]
        (Array([7, 8], dtype=int32), Array([2, 1], dtype=int32))
    """

    values: Array
    counts: Array
    num_runs: Array
    index: Array | None
    inverse: Array | None

    def __init__(
        self,
        values: Array,
        counts: Array,
        num_runs: Array,
        index: Array | None = None,
        inverse: Array | None = None,
    ) -> None:
        # A frozen dataclass's own constructor would add a tenth to an eager call.
        fields = self.__dict__
        fields["values"] = values
        fields["counts"] = counts
        fields["num_runs"] = num_runs
        fields["index"] = index
        fields["inverse"] = inverse

    def __iter__(self) -> Iterator[Array]:
        if self.index is not None or self.inverse is not None:
            raise TypeError(
                "Runs cannot be unpacked after return_index or return_inverse, because jnp.unique "
                f"orders its results differently. {_BY_NAME}"
            )
        _check_unpacking(sys._getframe(1))
        return iter((self.values, self.counts, self.num_runs))

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(f"Runs cannot be indexed, here by {describe(key)}. {_BY_NAME}")


# Exported programs store this name and the fields' order. A new field goes last, with a default.
jax.export.register_pytree_node_serialization(
    Runs,
    serialized_name="jax_baracuda.Runs",
    serialize_auxdata=lambda _: b"",
    deserialize_auxdata=lambda _: (),
    from_children=lambda _, children: Runs(*children),
)
