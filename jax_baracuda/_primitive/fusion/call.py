"""Writes the HLO instructions that call a kernel."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jax_baracuda._primitive.fusion import hlo
from jax_baracuda._primitive.fusion.hlo import Message

_TYPED_FFI = 4


class Kernel(NamedTuple):
    """An FFI call on row-major arrays."""

    target: str
    operand_shape: Sequence[int]
    result_shape: Sequence[int]
    result_dtype: np.dtype
    attributes: dict[str, Any]
    workspace_bytes: int | None


def in_place_of(
    chain: Sequence[Message], source: Message, kernel: Kernel | None, new_ids: Iterator[int]
) -> list[Message]:
    """Takes `source` through `kernel`, if any, to the shape and the id that `chain` ends with."""
    last = chain[-1]
    parts: list[Message] = []

    def add(opcode: str, shape: Message, **fields: Any) -> None:
        parts.append(
            hlo.Instruction(
                name=f"{last.name}.{len(parts)}.{opcode}",
                opcode=opcode,
                shape=shape,
                metadata=last.metadata,
                id=next(new_ids),
                operand_ids=[parts[-1].id if parts else source.id],
                **fields,
            )
        )

    if kernel:
        add("bitcast", hlo.row_major(hlo.DTYPES[source.shape.element_type], kernel.operand_shape))
        result = results = hlo.row_major(kernel.result_dtype, kernel.result_shape)
        if kernel.workspace_bytes is not None:
            workspace = hlo.row_major(np.dtype(np.uint8), [kernel.workspace_bytes])
            results = hlo.Shape(element_type=hlo.TUPLE, tuple_shapes=[result, workspace])
        add(
            "custom-call",
            results,
            custom_call_target=kernel.target,
            custom_call_api_version=_TYPED_FFI,
            backend_config=_as_mlir(kernel.attributes).encode(),
        )
        if results is not result:
            add("get-tuple-element", result)
    add("bitcast", last.shape)
    waits_for = {each for link in chain for each in link.control_predecessor_ids}
    parts[0].control_predecessor_ids[:] = sorted(waits_for)
    parts[-1].id = last.id
    return parts


def _as_mlir(attributes: dict[str, Any]) -> str:
    def text(value: bool | np.ndarray) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return f"array<i64: {', '.join(map(str, value))}>"

    return "{" + ", ".join(f"{name} = {text(value)}" for name, value in attributes.items()) + "}"
