"""A length regulator for speech synthesis, trained in bfloat16 on a batch that is sharded.

The regulator stretches each phoneme's features over the frames that the phoneme lasts. Each device
stretches its own utterances, and the gradient adds a phoneme's frames in float32, so a long pause
counts in full. The utterances here are synthetic. Without an accelerator, try
`JAX_NUM_CPU_DEVICES=4 python examples/length_regulator.py`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_baracuda as jb

PHONEMES, FEATURES, MELS = 40, 64, 20
LENGTH, FRAMES = 24, 640  # An utterance's phonemes, and the frames that it is padded to.
LEARNING_RATE = 0.5

Arrays = dict[str, jax.Array]


def loss(parameters: Arrays, batch: Arrays) -> jax.Array:
    embedding, projection = (parameters[name] for name in ("embedding", "projection"))
    features = embedding[batch["phonemes"]].astype(jnp.bfloat16)
    # [batch, LENGTH, FEATURES] to [batch, FRAMES, FEATURES]. The frames past the end are zero.
    frames = jb.repeat_interleave(features, batch["durations"], axis=1, size=FRAMES)
    mels = jnp.matmul(frames, projection.astype(jnp.bfloat16), preferred_element_type=jnp.float32)
    return jnp.square(mels - batch["mels"]).sum() / batch["durations"].sum(dtype=jnp.float32)


@jax.jit
def step(parameters: Arrays, batch: Arrays) -> tuple[Arrays, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(parameters, batch)
    return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, parameters, gradients), value


def make_problem(devices: list[jax.Device]) -> tuple[Arrays, Arrays]:
    """Parameters on every device, and four utterances for each."""
    rng = np.random.default_rng(0)
    phonemes = rng.integers(1, PHONEMES, (4 * len(devices), LENGTH), np.int32)
    durations = rng.integers(0, 14, phonemes.shape, np.int32)
    phonemes[:, -1], durations[:, -1] = 0, 300  # Each utterance ends in a pause.
    spectra = rng.normal(0, MELS**-0.5, (PHONEMES, MELS))
    mels = np.zeros((len(phonemes), FRAMES, MELS), np.float32)
    for row, said, lasting in zip(mels, phonemes, durations, strict=True):
        row[: lasting.sum()] = spectra[said].repeat(lasting, axis=0)

    parameters = {
        "embedding": rng.normal(0, 0.05, (PHONEMES, FEATURES)).astype(np.float32),
        "projection": rng.normal(0, 0.05, (FEATURES, MELS)).astype(np.float32),
    }
    batch = {"phonemes": phonemes, "durations": durations, "mels": mels}
    mesh = jax.make_mesh((len(devices),), ("batch",), (AxisType.Auto,), devices=devices)
    everywhere, by_batch = NamedSharding(mesh, P()), NamedSharding(mesh, P("batch"))
    return jax.device_put(parameters, everywhere), jax.device_put(batch, by_batch)


def main() -> None:
    parameters, batch = make_problem(jax.devices())
    print(f"Training on {len(batch['mels'])} utterances over {jax.device_count()} device(s).")
    for number in range(61):
        parameters, value = step(parameters, batch)
        jax.block_until_ready(value)
        if number % 10 == 0:
            print(f"  step {number:2}: loss {value:.4f}")


if __name__ == "__main__":
    main()
