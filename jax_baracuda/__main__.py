"""`python -m jax_baracuda`: describes the installation and tries each operation on each device."""

import argparse
import platform
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import numpy as np

import jax_baracuda as jb
from jax_baracuda._arguments.static import Implementation
from jax_baracuda._primitive.extensions import EXTENSIONS, HOW_TO_GET_CUDA, MIN_COMPUTE_CAPABILITY


def _checks(implementation: Implementation) -> dict[str, tuple[Any, np.ndarray, Any]]:
    """For each operation a function, its input, and NumPy's answer."""
    # Small integers make every sum exact, and an odd length leaves a tail after the last vector.
    counts = np.arange(3001, dtype=np.int32) % 4 + 1
    values = (np.arange(3001) * 7 % 101).astype(np.float32)
    x = values.repeat(counts)
    how: dict[str, Any] = {"implementation": implementation}
    repeat = partial(jb.repeat, repeats=(3,), **how)
    decode = partial(jb.repeat_interleave, counts=counts, **how)
    cut: dict[str, Any] = how | {"counts": counts}
    positions = np.concatenate([np.arange(count) for count in counts])
    pairs: dict[str, Any] = how | {"counts": np.full(len(values), 2)}
    kept, keys = np.flatnonzero(x > 50), x.astype(np.int32)
    selection: dict[str, Any] = how | {"where": x > 50, "size": len(kept)}
    points = np.stack([x // 10, x % 10], axis=1)
    sizes = np.bincount(keys)
    return {
        "flip": (partial(jb.flip, **how), x, x[::-1]),
        "repeat": (repeat, x, np.tile(x, 3)),
        "repeat's gradient": (jax.linear_transpose(repeat, x), np.tile(x, 3), 3 * x),
        "cast": (partial(jb.cast, dtype=np.float16, **how), x / 3, (x / 3).astype(np.float16)),
        "unique_consecutive": (
            partial(jb.unique_consecutive, size=len(values), **how),
            x,
            (values, counts, len(values)),
        ),
        "unique": (
            partial(jb.unique, size=101, **how),
            values,
            (*np.unique(values, return_counts=True), 101),
        ),
        "unique of a long row": (
            partial(jb.unique, size=101, **how),
            x,
            (np.arange(101), sizes, 101),
        ),
        "unique of pairs": (
            partial(jb.unique, axis=0, size=101, **how),
            points,
            (np.unique(points, axis=0), sizes, 101),
        ),
        "unique_consecutive of pairs": (
            partial(jb.unique_consecutive, axis=0, size=len(values), **how),
            points,
            (points[positions == 0], counts, len(values)),
        ),
        "repeat_interleave": (decode, values, x),
        "repeat_interleave's gradient": (
            lambda g: jax.vjp(decode, values)[1](g),
            x,
            values * counts,
        ),
        "segment_reduce": (partial(jb.segment_reduce, op="sum", **cut), x, values * counts),
        "segment_softmax": (
            partial(jb.segment_softmax, **pairs),
            values.repeat(2),
            np.full(2 * len(values), 0.5),
        ),
        "segment_scan": (partial(jb.segment_scan, **cut), x, x * (positions + 1)),
        "segment_index": (
            partial(jb.segment_index, size=len(x), **how),
            counts,
            (np.arange(len(counts)).repeat(counts), positions),
        ),
        "compress": (partial(jb.compress, **selection), x, (x[kept], len(kept))),
        "compress's gradient": (
            lambda g: jax.vjp(lambda x: jb.compress(x, **selection)[0], x)[1](g),
            x[kept],
            x * (x > 50),
        ),
        "true_indices": (
            partial(jb.true_indices, size=len(kept), **how),
            x > 50,
            (kept, len(kept)),
        ),
        "group_by": (
            partial(jb.group_by, num_groups=101, **how),
            keys,
            (keys.argsort(kind="stable"), sizes),
        ),
        "segment_sum": (partial(jb.segment_sum, segment_ids=keys, **how), x, np.bincount(keys, x)),
    }


def _failures(device: jax.Device, implementation: Implementation) -> Iterator[str]:
    for name, (function, x, expected) in _checks(implementation).items():
        try:
            result = jax.jit(function)(jax.device_put(x, device))
            pairs = zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True)
            if not all(np.array_equal(got, wanted) for got, wanted in pairs):
                yield f"{name} gave a wrong result"
        except Exception as error:
            yield f"{name} raised {type(error).__name__}: {error}"


def _devices() -> list[tuple[str, jax.Device]]:
    """This process's devices, each with its platform as `native_platforms` would name it."""
    found: dict[jax.Device, str] = {}
    for name in ("cpu", "cuda"):
        try:
            found |= dict.fromkeys(jax.local_devices(backend=name), name)
        except RuntimeError:
            continue
    for device in jax.local_devices():
        found.setdefault(device, device.platform)
    return [(name, device) for device, name in found.items()]


def _remedy(device: jax.Device, failures: list[str]) -> str:
    capability = str(getattr(device, "compute_capability", ""))
    if any("no kernel image" in failure or "PTX" in failure for failure in failures):
        return (
            f"The CUDA kernels were not built for {device}. Reinstall on this machine, or with "
            f"CUDAARCHS={capability.replace('.', '')}."
        )
    if any("driver version" in failure for failure in failures):
        return (
            "The NVIDIA driver is older than the CUDA release that built the kernels. Upgrade the "
            "driver, or reinstall with an older toolkit's nvcc on the PATH."
        )
    return (
        f"Reinstall jax-baracuda from a clean source folder. If {device} still fails, report this "
        'output as a bug. Until it is fixed, implementation="xla" avoids the kernels.'
    )


def _describe_installation() -> None:
    print(f"jax-baracuda {jb.__version__} in {Path(jb.__file__).parent}")
    print(
        f"Python {platform.python_version()}, jax {jax.__version__}, "
        f"jaxlib {jaxlib.version.__version__}, NumPy {np.__version__}"
    )
    for name, extension in EXTENSIONS.items():
        module = extension.__name__.rpartition(".")[2]
        print(
            f"Kernels for {name}: {module}, with the headers of jaxlib {extension.jaxlib_version}"
        )
    if "cuda" not in EXTENSIONS:
        print("Kernels for cuda: not built")


def main(arguments: list[str]) -> int:
    """Returns 1 if an operation fails or a GPU has no kernels, and 0 otherwise."""
    argparse.ArgumentParser("python -m jax_baracuda", description=__doc__).parse_args(arguments)
    _describe_installation()
    try:
        devices = _devices()
    except RuntimeError as error:
        print(f"\nJAX cannot start: {error}\nCheck JAX_PLATFORMS, and JAX's own installation.")
        return 1

    print()
    faults = []
    for name, device in devices:
        too_old = name == "cuda" and float(device.compute_capability) < MIN_COMPUTE_CAPABILITY
        native = name in EXTENSIONS and not too_old
        failures = list(_failures(device, "native" if native else "xla"))
        outcome = "FAILED" if failures else "every operation is right"
        print(f"{device} ({device.device_kind}), {'native' if native else 'plain XLA'}: {outcome}")
        for failure in failures:
            print(f"  {failure}")
        if failures:
            faults.append(_remedy(device, failures))
        if too_old:
            faults.append(
                f"The CUDA kernels need compute capability {MIN_COMPUTE_CAPABILITY}, and {device} "
                f"has {device.compute_capability}, so it runs slower."
            )
        elif name == "cuda" and not native:
            faults.append(
                f"This build has no CUDA kernels, so the GPU runs slower. {HOW_TO_GET_CUDA}"
            )

    for advice in dict.fromkeys(faults):
        print(f"\n{advice}")
    if shutil.which("nvidia-smi") and all(name != "cuda" for name, _ in devices):
        print(
            "\nAn NVIDIA driver is installed, but JAX sees no GPU. Install JAX's CUDA support with "
            '`pip install "jax[cuda13]"`, and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES.'
        )
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
