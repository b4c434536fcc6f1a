"""`Runs`: the result of a run-length encoding."""

import dataclasses
from collections.abc import Iterator

import jax
from jax import Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Runs:
    """The runs of each row, in a static number of slots: what `unique_consecutive` returns.

    It is an immutable pytree that unpacks as `values, counts, num_runs`. One that holds `index`
    or `inverse` refuses to unpack, since `jnp.unique` returns those in another order. All fields
    but `values` are int32. The constructor is not public, and later releases may add fields.

    Attributes:
        values: `[..., size]`. Each run's first element, bit for bit, then `fill_value`.
        counts: `[..., size]`. Each run's length, then 0.
        num_runs: `[...]`. The true number of runs, also where it exceeds `size`.
        index: `[..., size]` or `None`. Where each run starts, then the row's length.
        inverse: `x.shape` or `None`. Each element's slot, or `size` if it is in none.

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
        # Every eager call pays for this, and a frozen dataclass's own constructor is slow.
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
                "orders its results differently. Read the fields by name: values, counts, "
                "num_runs, index and inverse."
            )
        return iter((self.values, self.counts, self.num_runs))


# Exported programs store this name and the fields' order. A new field goes last, with a default.
jax.export.register_pytree_node_serialization(
    Runs,
    serialized_name="jax_baracuda.Runs",
    serialize_auxdata=lambda _: b"",
    deserialize_auxdata=lambda _: (),
    from_children=lambda _, children: Runs(*children),
)
