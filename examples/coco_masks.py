"""COCO's run-length format for a batch of masks, and back, without leaving the device.

COCO reads a mask column by column and lists the lengths of its runs, starting with background. The
masks here are the coins in one of scikit-image's photographs.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import skimage

import jax_baracuda as jb


@functools.partial(jax.jit, static_argnames="size")
def encode(masks: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """Takes boolean `[batch, height, width]` to `size` counts a mask, and how many it needs."""
    pixels = masks.swapaxes(1, 2).reshape(len(masks), -1)
    # One more pixel of background, uncounted, gives a mask that starts with foreground its zero.
    _, counts, num_runs = jb.unique_consecutive(jnp.pad(pixels, ((0, 0), (1, 0))), size=size)
    return counts.at[:, 0].add(-1), num_runs


@functools.partial(jax.jit, static_argnames=("height", "width"))
def decode(counts: jax.Array, height: int, width: int) -> jax.Array:
    is_foreground = jnp.broadcast_to(jnp.arange(counts.shape[1]) % 2 == 1, counts.shape)
    pixels = jb.repeat_interleave(is_foreground, counts, axis=1, size=height * width)
    return pixels.reshape(-1, width, height).swapaxes(1, 2)


def encode_whole(masks: np.ndarray, size: int) -> tuple[jax.Array, jax.Array]:
    """A mask with more than `size` runs is cut short. `num_runs` shows it, and says what fits."""
    counts, num_runs = encode(masks, size)
    needed = int(num_runs.max())
    return encode(masks, needed) if needed > size else (counts, num_runs)


def annotations(counts: jax.Array, num_runs: jax.Array, height: int, width: int) -> list[dict]:
    """The `segmentation` fields of a COCO file, uncompressed."""
    rows = zip(counts.tolist(), num_runs.tolist(), strict=True)
    return [{"size": [height, width], "counts": row[:length]} for row, length in rows]


def coin_masks() -> np.ndarray:
    photo = skimage.data.coins()
    regions = skimage.measure.label(photo > skimage.filters.threshold_otsu(photo))
    large = np.flatnonzero(np.bincount(regions.ravel()) > 500)[1:]
    return regions == large[:, None, None]


def main() -> None:
    masks = coin_masks()
    _, height, width = masks.shape
    counts, num_runs = encode_whole(masks, size=2048)
    np.testing.assert_array_equal(decode(counts, height, width), masks)
    print(f"{len(masks)} masks of {height} x {width} pixels came back unchanged.")
    for annotation in annotations(counts, num_runs, height, width)[:5]:
        print(f"  {len(annotation['counts'])} runs, starting {annotation['counts'][:8]}")


if __name__ == "__main__":
    main()
