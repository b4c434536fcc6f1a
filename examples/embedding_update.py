"""Trains an embedding table by a sparse Adagrad update that repeats bit for bit.

Adagrad squares a row's whole gradient, so the gradients of an id that occurs several times must be
added first. `unique` finds the rows, and `segment_sum` adds in a fixed order, where a GPU's scatter
would add in any. Only those rows are read and written. The ids here are synthetic, and follow
Zipf's law.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jax_baracuda as jb

ROWS, FEATURES = 2000, 8
BAGS, BAG_LENGTH, PADDING = 128, 6, -1
STEPS, LEARNING_RATE = 100, 0.3


class Table(NamedTuple):
    weights: jax.Array  # [rows, features]
    squares: jax.Array  # The same shape: each weight's sum of squared gradients.


def take(array: jax.Array, ids: jax.Array) -> jax.Array:
    """An id that is out of range reads zeros."""
    return array.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def update(table: Table, ids: jax.Array, gradients: jax.Array) -> Table:
    """Applies `[n, features]` gradients to the rows that the `n` ids name."""
    # Unused slots get an id that is out of range, so nothing is written for them. The `inverse` of
    # a masked id is out of range too, so `segment_sum` drops its gradient.
    runs = jb.unique(ids, where=ids != PADDING, fill_value=len(table.weights), return_inverse=True)
    totals = jb.segment_sum(gradients, runs.inverse, len(ids))
    squares = take(table.squares, runs.values) + jnp.square(totals)
    weights = take(table.weights, runs.values) - LEARNING_RATE * totals * jax.lax.rsqrt(squares)
    return Table(
        table.weights.at[runs.values].set(weights, mode="drop"),
        table.squares.at[runs.values].set(squares, mode="drop"),
    )


@functools.partial(jax.jit, donate_argnums=0)
def step(table: Table, bags: jax.Array, targets: jax.Array) -> tuple[Table, jax.Array]:
    """The model is the sum of a bag's rows. Its gradient is in those rows, not in the table."""

    def loss(rows: jax.Array) -> jax.Array:
        return jnp.square(rows.sum(1) - targets).sum()

    value, gradients = jax.value_and_grad(loss)(take(table.weights, bags))
    return update(table, bags.ravel(), gradients.reshape(-1, FEATURES)), value / len(bags)


def new_table() -> Table:
    shape = ROWS, FEATURES
    return jax.device_put(Table(np.zeros(shape, np.float32), np.full(shape, 0.1, np.float32)))


def make_batches() -> tuple[np.ndarray, np.ndarray]:
    """For each step, bags with padding, and the sums that a hidden table gives them."""
    rng, popularity = np.random.default_rng(0), 1 / np.arange(1, ROWS + 1)
    bags = rng.choice(ROWS, (STEPS, BAGS, BAG_LENGTH), p=popularity / popularity.sum())
    is_real = np.arange(BAG_LENGTH) <= rng.integers(BAG_LENGTH, size=(STEPS, BAGS, 1))
    targets = rng.normal(size=(ROWS, FEATURES))[bags].sum(2, where=is_real[..., None])
    return np.where(is_real, bags, PADDING).astype(np.int32), targets.astype(np.float32)


def train() -> tuple[Table, list[float]]:
    table, losses = new_table(), []
    for bags, targets in zip(*make_batches(), strict=True):
        table, value = step(table, bags, targets)
        losses.append(float(value))
    return table, losses


def main() -> None:
    (first, losses), (second, _) = train(), train()
    print(f"The loss falls from {losses[0]:.2f} to {losses[-1]:.2f} in {STEPS} steps.")
    bits = [np.asarray(table.weights).view(np.uint32) for table in (first, second)]
    print(f"{np.count_nonzero(bits[0] != bits[1])} weights differ in a second run.")


if __name__ == "__main__":
    main()
