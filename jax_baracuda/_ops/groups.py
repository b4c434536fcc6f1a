"""`Groups`: the result of `group_by`."""

import dataclasses
from typing import NoReturn

import jax
from jax import Array

from jax_baracuda._arguments.arrays import describe

_BY_NAME = "Read the fields by name: order, counts and inverse."


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Groups:
    """The places of each row, group by group: what `group_by` returns.

    It is an immutable pytree of int32 arrays, and does not unpack. The constructor is not public,
    and later releases may add fields.

    Attributes:
        order: `keys.shape`. The places of group 0, then of group 1 and so on, each ascending. The
            places of the keys that are out of range come last, also ascending.
        counts: `[..., num_groups]`. Each group's size, empty ones included.
        inverse: `keys.shape` or `None`. The permutation that undoes `order`.

    Examples:
        >>> groups = jb.group_by(jnp.array([1, 0, 1]), 2, return_inverse=True)
        >>> groups.order[groups.inverse]
        Array([0, 1, 2], dtype=int32)
    """

    order: Array
    counts: Array
    inverse: Array | None

    def __init__(self, order: Array, counts: Array, inverse: Array | None = None) -> None:
        # A frozen dataclass's own constructor would add a tenth to an eager call.
        fields = self.__dict__
        fields["order"] = order
        fields["counts"] = counts
        fields["inverse"] = inverse

    def __iter__(self) -> NoReturn:
        raise TypeError(f"Groups cannot be unpacked. {_BY_NAME}")

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(f"Groups cannot be indexed, here by {describe(key)}. {_BY_NAME}")


# Exported programs store this name and the fields' order. A new field goes last, with a default.
jax.export.register_pytree_node_serialization(
    Groups,
    serialized_name="jax_baracuda.Groups",
    serialize_auxdata=lambda _: b"",
    deserialize_auxdata=lambda _: (),
    from_children=lambda _, children: Groups(*children),
)
