"""Trains a graph attention network to say which side each member of a karate club took.

The graph is from W. W. Zachary, "An information flow model for conflict and fission in small
groups" (1977), as NetworkX provides it. The network is told the sides of the two leaders only.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np

import jax_baracuda as jb

HEADS, FEATURES, STEPS, LEARNING_RATE = 4, 4, 100, 1.0


class Graph(NamedTuple):
    """The edges are sorted by their receivers, so each node's are a segment."""

    senders: jax.Array
    degrees: jax.Array


class Layer(NamedTuple):
    weights: jax.Array  # [inputs, heads, features]
    attention: jax.Array  # [2, heads, features], for senders and receivers


def karate_club() -> tuple[Graph, np.ndarray]:
    """The friendships both ways, an edge from each member to themselves, and each one's side."""
    club = nx.karate_club_graph()
    is_edge = nx.to_numpy_array(club, weight=None) + np.eye(len(club)) > 0
    _, senders = np.nonzero(is_edge)
    sides = np.array([club.nodes[member]["club"] == "Officer" for member in club], np.int32)
    return Graph(senders.astype(np.int32), is_edge.sum(1, np.int32)), sides


def new_layer(key: jax.Array, inputs: int, heads: int, features: int) -> Layer:
    weights_key, attention_key = jax.random.split(key)
    return Layer(
        jax.random.normal(weights_key, (inputs, heads, features)) / inputs**0.5,
        jax.random.normal(attention_key, (2, heads, features)) / features**0.5,
    )


def attend(layer: Layer, graph: Graph, nodes: jax.Array) -> jax.Array:
    """Takes `[nodes, inputs]` to `[nodes, heads, features]`."""
    z = jnp.einsum("ni,ihf->nhf", nodes, layer.weights)
    as_sender, as_receiver = (z * layer.attention[:, None]).sum(-1)
    receiving = jb.repeat_interleave(as_receiver, graph.degrees, axis=0, size=len(graph.senders))
    scores = jax.nn.leaky_relu(as_sender[graph.senders] + receiving, 0.2)
    shares = jb.segment_softmax(scores, counts=graph.degrees)
    return jb.segment_reduce(shares[..., None] * z[graph.senders], "sum", counts=graph.degrees)


def predict(layers: list[Layer], graph: Graph) -> jax.Array:
    """Each member's logits. A member's only feature is who they are."""
    members = len(graph.degrees)
    hidden = jax.nn.elu(attend(layers[0], graph, jnp.eye(members)))
    return attend(layers[1], graph, hidden.reshape(members, -1)).mean(1)


@jax.jit
def step(
    layers: list[Layer], graph: Graph, known: jax.Array, sides: jax.Array
) -> tuple[list[Layer], jax.Array]:
    def loss(layers: list[Layer]) -> jax.Array:
        return -jax.nn.log_softmax(predict(layers, graph))[known, sides].mean()

    value, gradients = jax.value_and_grad(loss)(layers)
    return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, layers, gradients), value


def main() -> None:
    graph, sides = karate_club()
    leaders = np.array([0, len(sides) - 1])
    first, second = jax.random.split(jax.random.key(0))
    layers = [
        new_layer(first, len(sides), HEADS, FEATURES),
        new_layer(second, HEADS * FEATURES, HEADS, 2),
    ]
    for number in range(1, STEPS + 1):
        layers, loss = step(layers, graph, leaders, sides[leaders])
        if number == 1 or number % 25 == 0:
            print(f"step {number:3}: loss {loss:.4f}")
    right = jax.jit(predict)(layers, graph).argmax(-1) == sides
    print(f"{right.sum()} of {len(sides)} members are put on the side that they took")


if __name__ == "__main__":
    main()
