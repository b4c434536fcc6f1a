"""Writes api.md from the public docstrings."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import jax_baracuda as jb

PAGE = Path(__file__).with_name("api.md")
_ORDER = """flip repeat tile cast unique_consecutive unique repeat_interleave Runs
segment_reduce segment_softmax segment_scan segment_index
compress true_indices group_by Groups segment_sum explain Plan"""
_INTRODUCTION = """\
<!-- docs/build_api.py writes this page from the docstrings. -->

# API

These names and `__version__` are all that is public. The examples assume `import jax`,
`import jax.numpy as jnp` and `import jax_baracuda as jb`.

An array argument may be a JAX or NumPy array or a Python scalar. With 64-bit types off, 64-bit
NumPy inputs are narrowed as `jnp.asarray` does, and an integer that this would change is an error.
[Choosing](choosing.md) says which operations fuse under `implementation=None`, and which dtypes
have kernels. The [guarantees](guarantees.md) say what is exact.
"""


def _signature(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return textwrap.fill(f"{name}{bare}", 100, subsequent_indent=" " * (len(name) + 1))


def _section(title: str, body: str) -> str:
    if title == "Examples":
        return f"```pycon\n{body}\n\n```"
    if title == "Returns":
        return f"**Returns:** {body}"
    entries = (" ".join(entry.split()).split(": ", 1) for entry in re.split(r"\n(?=\S)", body))
    kind = {"Args": "argument", "Attributes": "field"}[title]
    rows = [f"| `{name}` | {meaning} |" for name, meaning in entries]
    return "\n".join([f"| {kind} | meaning |", "| --- | --- |", *rows])


def _entry(name: str) -> str:
    value = getattr(jb, name)
    summary, *rest = re.split(r"^(\w+):\n", inspect.cleandoc(value.__doc__), flags=re.MULTILINE)
    parts = [f"## `{name}`"]
    if inspect.isfunction(value):
        parts.append(f"```text\n{_signature(name, value)}\n```")
    parts.append(summary.strip())
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        parts.append(_section(title, textwrap.dedent(body).strip()))
    return "\n\n".join(parts) + "\n"


def render() -> str:
    names = dict.fromkeys([*_ORDER.split(), *jb.__all__])
    return "\n".join([_INTRODUCTION, *(_entry(name) for name in names if name != "__version__")])


if __name__ == "__main__":
    PAGE.write_text(render())
