"""Trains a mixture-of-experts layer that drops no token and pads no expert.

Each token chooses two experts. `group_by` puts those choices in the order of the experts, which is
what `jax.lax.ragged_dot` takes, and `segment_reduce` adds each token's two results without first
putting them back in order. The tokens here are synthetic.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jax_baracuda as jb

TOKENS, WIDTH, HIDDEN, EXPERTS, CHOICES = 256, 16, 32, 8, 2
STEPS, LEARNING_RATE = 200, 2.0


class Layer(NamedTuple):
    router: jax.Array  # [width, experts]
    up: jax.Array  # [experts, width, hidden]
    down: jax.Array  # [experts, hidden, width]


def mix(layer: Layer, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Takes `[tokens, width]` to the same shape, and also gives each expert's number of tokens."""
    logits, experts = jax.lax.top_k(tokens @ layer.router, CHOICES)
    groups = jb.group_by(experts.ravel(), EXPERTS, return_inverse=True)
    routed = tokens[groups.order // CHOICES]
    gates = jax.nn.softmax(logits).ravel()[groups.order]

    hidden = jax.nn.relu(jax.lax.ragged_dot(routed, layer.up, groups.counts))
    results = jax.lax.ragged_dot(gates[:, None] * hidden, layer.down, groups.counts)

    # `inverse` says where each choice went, and a token's choices are consecutive in it.
    choices = np.full(len(tokens), CHOICES, np.int32)
    return jb.segment_reduce(results, "sum", counts=choices, order=groups.inverse), groups.counts


def loss(layer: Layer, tokens: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    mixed, loads = mix(layer, tokens)
    return jnp.square(mixed - targets).mean(), loads


@jax.jit
def step(layer: Layer, tokens: jax.Array, targets: jax.Array) -> tuple[Layer, jax.Array, jax.Array]:
    (value, loads), gradients = jax.value_and_grad(loss, has_aux=True)(layer, tokens, targets)
    return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, layer, gradients), value, loads


def make_problem() -> tuple[Layer, np.ndarray, np.ndarray]:
    """A new layer, tokens, and their targets. Each of four clusters has its own linear map."""
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> np.ndarray:
        return rng.normal(0, shape[-2] ** -0.5, shape).astype(np.float32)

    clusters = rng.integers(4, size=TOKENS)
    tokens = rng.normal(0, 0.7, (4, WIDTH))[clusters] + rng.normal(0, 0.7, (TOKENS, WIDTH))
    targets = np.einsum("ti,tio->to", tokens, weights(4, WIDTH, WIDTH)[clusters])
    shapes = (WIDTH, EXPERTS), (EXPERTS, WIDTH, HIDDEN), (EXPERTS, HIDDEN, WIDTH)
    layer = Layer(*(jax.device_put(weights(*shape)) for shape in shapes))
    return layer, tokens.astype(np.float32), targets.astype(np.float32)


def main() -> None:
    layer, tokens, targets = make_problem()
    for number in range(STEPS + 1):
        layer, value, loads = step(layer, tokens, targets)
        if number % 50 == 0:
            print(f"step {number:3}: loss {value:.4f}, tokens for each expert {loads.tolist()}")


if __name__ == "__main__":
    main()
