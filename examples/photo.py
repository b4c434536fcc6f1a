"""Casts, mirrors, tiles, differentiates and run-length encodes a photograph, in jitted code.

Each result is checked against `jax.numpy` and timed beside it, and the pictures go in one file.
"""

import argparse
import re
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import skimage.data
from PIL import Image

import jax_baracuda as jb

COPIES = (2, 2, 1)


def to_bfloat16(photo: jax.Array) -> jax.Array:
    return jb.cast(photo, jnp.bfloat16)


def mirror(pixels: jax.Array) -> jax.Array:
    return jb.flip(pixels, axis=1)


def wallpaper(pixels: jax.Array) -> jax.Array:
    return jb.repeat(pixels, COPIES)


def spotlit(wall: jax.Array) -> jax.Array:
    """The wallpaper under a spotlight on its first tile."""
    y, x = (jnp.linspace(-1, 3, length, dtype=jnp.float32) for length in wall.shape[:2])
    light = jnp.exp(-2 * (y[:, None, None] ** 2 + x[None, :, None] ** 2))
    return (light * wall).astype(wall.dtype)


def gradient_through(function: Callable) -> Callable:
    """Takes a cotangent of the result of `function` to that of its operand."""
    return lambda x, cotangent: jax.vjp(function, x)[1](cotangent)[0]


def negative(photo: jax.Array) -> jax.Array:
    """With neighbours, the same calls fuse with them where XLA can."""
    return 255 - wallpaper(mirror(to_bfloat16(photo)))


def encode(mask: jax.Array) -> tuple[jax.Array, ...]:
    """Each row's runs: their values, their lengths and their number."""
    return tuple(jb.unique_consecutive(mask))


def decode(values: jax.Array, counts: jax.Array) -> jax.Array:
    return jb.repeat_interleave(values, counts, axis=1, size=values.shape[1])


def plain_wallpaper(pixels: jax.Array) -> jax.Array:
    return jnp.tile(pixels, COPIES)


def plain_negative(photo: jax.Array) -> jax.Array:
    return 255 - plain_wallpaper(photo.astype(jnp.bfloat16)[:, ::-1])


@jax.vmap
def plain_encode(row: jax.Array) -> tuple[jax.Array, ...]:
    heads = jnp.concatenate([jnp.array([True]), row[1:] != row[:-1]])
    starts = jnp.flatnonzero(heads, size=row.size + 1, fill_value=row.size)
    return row.at[starts[:-1]].get(mode="fill", fill_value=False), jnp.diff(starts), heads.sum()


@jax.vmap
def plain_decode(values: jax.Array, counts: jax.Array) -> jax.Array:
    return jnp.repeat(values, counts, total_repeat_length=values.size)


def microseconds(programs: Sequence[Callable], *inputs: jax.Array) -> list[float]:
    """Each program's median time. They take turns, because a device that has been idle is slow."""

    def seconds(program: Callable) -> float:
        return timeit.timeit(lambda: jax.block_until_ready(program(*inputs)), number=1)

    turns = [[seconds(program) for program in programs] for _ in range(60)]
    return [1e6 * statistics.median(times) for times in zip(*turns, strict=True)]


def compare(name: str, ours: Callable, plain: Callable, *inputs: jax.Array, rtol: float = 0) -> Any:
    """Checks and times one step, prints its line, and returns its result."""
    programs = [jax.jit(function).lower(*inputs).compile() for function in (ours, plain)]
    result, expected = (program(*inputs) for program in programs)
    for got, wanted in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.float32(got), np.float32(wanted), rtol, err_msg=name)
    targets = re.findall(r'custom_call_target="(jax_baracuda_\w+)"', programs[0].as_text() or "")
    times = "".join(f"{time:11,.0f} us" for time in microseconds(programs, *inputs))
    print(f"{name:18}{times}   {', '.join(dict.fromkeys(targets)) or 'none: XLA fused it'}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="by default, scikit-image's cup of coffee")
    parser.add_argument("--output", default="photo.png", help="where the pictures go")
    options = parser.parse_args()
    try:
        image = Image.open(options.image).convert("RGB") if options.image else skimage.data.coffee()
    except OSError as error:
        parser.error(f"cannot read the image: {error}")
    photo = jnp.asarray(np.asarray(image))
    height, width, _ = photo.shape
    device = photo.devices().pop().device_kind

    print(f"{width} x {height} pixels on {device}, checked against jax.numpy.\n")
    print(f"{'step':18}{'jax-baracuda':>14}{'plain JAX':>14}   FFI targets")
    pixels = compare("cast to bfloat16", to_bfloat16, lambda x: x.astype(jnp.bfloat16), photo)
    mirrored = compare("mirror", mirror, lambda x: jnp.flip(x, axis=1), pixels)
    wall = compare("tile", wallpaper, plain_wallpaper, mirrored)
    ours, plain = map(gradient_through, (wallpaper, plain_wallpaper))
    # jnp.tile's gradient may round after each addition, where ours rounds once.
    gradient = compare("tile's gradient", ours, plain, mirrored, spotlit(wall), rtol=2**-5)
    compare("a whole program", negative, plain_negative, photo)
    mask = photo.sum(axis=2, dtype=jnp.int32) > 3 * 110
    values, counts, num_runs = compare("encode a mask", encode, plain_encode, mask)
    decoded = compare("decode it", decode, plain_decode, values, counts)
    np.testing.assert_array_equal(decoded, mask)

    panels = [photo, wall[::2, ::2], gradient, 255 * np.dstack([decoded] * 3)]
    tiles = [np.float32(panel).clip(0, 255).astype(np.uint8) for panel in panels]
    try:
        Image.fromarray(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])).save(
            options.output
        )
    except (OSError, ValueError) as error:
        parser.error(f"cannot write the picture: {error}")
    print("\nTimes include dispatch, which on a GPU is most of a picture this small.")
    print(f"The mask's {mask.size:,} pixels make {int(num_runs.sum()):,} runs.")
    print(f"{options.output} shows the photograph, its wallpaper, the gradient and the mask.")


if __name__ == "__main__":
    main()
