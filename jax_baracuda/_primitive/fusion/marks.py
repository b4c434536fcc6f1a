"""Marks an XLA form as one that a kernel may replace, and hooks the swap into the compiler."""

import functools
import threading
import warnings
from collections.abc import Callable, Sequence

import jax
from jax import Array
from jax.core import ShapedArray
from jax.experimental.xla_metadata import set_xla_metadata

from jax_baracuda._primitive.extensions import __version__
from jax_baracuda._primitive.fusion import expression, products
from jax_baracuda._primitive.fusion.call import Kernel
from jax_baracuda._primitive.fusion.chains import MARK
from jax_baracuda._primitive.fusion.expression import Expression
from jax_baracuda._primitive.fusion.swap import swap_kernels_in
from jax_baracuda._primitive.fusion.walk import Axis

# Takes the axes of a problem to the kernel that solves it, if the operation has one.
Fitter = Callable[[Sequence[Axis]], Kernel | None]
# Takes a serialised module and the start of our marks to the changed module, if it changed.
Pass = Callable[[bytes, str], bytes | None]

_permits: dict[str, tuple[Expression, Fitter]] = {}
_lock = threading.Lock()
_warned = threading.Lock()


def marked(
    form: Callable[[Array], Array], operand: ShapedArray, name: str, fit: Fitter, platform: str
) -> Callable[[Array], Array]:
    """`form` with a mark on each of its operations, or `form` itself if no swap can follow."""
    with _lock:
        if not _hook_into(platform, "POST_SCHEDULER", _swap):
            return form
    traced = jax.make_jaxpr(form)(operand)
    try:
        function = expression.of_form(traced)
    except KeyError as error:  # A later JAX may trace a form to other primitives.
        _warn_once("could not read its own XLA form", error)
        return form
    if platform == "cuda" and products.has_guard(traced):
        with _lock:  # There this stage comes before XLA fuses.
            _hook_into(platform, "PRE_SCHEDULER", products.open_products_to_casts)
    mark = f"{_prefix(platform)} {name} {function.digest}"
    _permits.setdefault(mark, (function, fit))

    def marked_form(x: Array) -> Array:
        with set_xla_metadata(**{MARK: mark}):
            return form(x)

    return marked_form


def _prefix(platform: str) -> str:
    # The compilation cache sees marks. So it never serves a kernel call to a program without them,
    # nor to another release.
    return f"{MARK} {__version__} {platform}"


@functools.cache
def _hook_into(platform: str, stage: str, edit: Pass) -> bool:
    """Waits for the first program that needs `edit`.

    Registering starts the back end, and from then on XLA serialises every module for the hook.
    """
    try:
        client = jax.local_devices(backend=platform)[0].client
    except RuntimeError:  # The program is being lowered for another machine.
        return False
    try:
        from jax.extend import xla

        xla.register_hlo_module_transformation(
            functools.partial(_transform, edit, _prefix(platform)),
            name=f"{MARK}_{stage.lower()}",
            stage=xla.PipelineStage[stage],
            # JAX 0.10 knows a GPU by its client's platform, which is "gpu".
            platforms=client.platform if jax.__version_info__ < (0, 11) else platform,
        )
    except Exception as error:
        _warn_once("could not hook into XLA's compiler", error)
        return False
    return True


def _transform(edit: Pass, prefix: str, module: bytes) -> bytes | None:
    if prefix.encode() not in module:
        return None
    try:
        return edit(module, prefix)
    except Exception as error:
        _warn_once("could not put its kernels into a compiled program", error)
        return None


def _swap(module: bytes, prefix: str) -> bytes | None:
    def find(mark: str, computed: Expression, axes: Sequence[Axis]) -> Kernel | None:
        if not mark.startswith(prefix) or mark not in _permits:
            return None
        permitted, fit = _permits[mark]
        return fit(axes) if computed == permitted else None

    return swap_kernels_in(module, find)


def _warn_once(what: str, error: Exception) -> None:
    if _warned.acquire(blocking=False):
        warnings.warn(
            f"jax_baracuda {what} on JAX {jax.__version__} ({error!r}). Results are the same, but "
            "flip, repeat, tile and cast run at the speed of jax.numpy. Upgrade jax-baracuda, or "
            'pass implementation="native" where a call has no neighbours to fuse with.',
            RuntimeWarning,
            stacklevel=1,
        )
