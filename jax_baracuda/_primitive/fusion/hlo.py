"""The part of XLA's `HloModuleProto` that the passes read and write.

jaxlib cannot build a custom call from Python, and ships no schema. Protobuf carries the fields
that are not declared here through unchanged.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# The classes are made at run time, so their fields have no static types.
Message = Any

# Each field is `name: (number, type)`, with a list around the type of a repeated one.
_SCHEMA: dict[str, dict[str, tuple[int, Any]]] = {
    "Module": {
        "entry_computation_name": (2, "string"),
        "computations": (3, ["Computation"]),
        "entry_computation_id": (6, "int64"),
        "schedule": (7, "Schedule"),
        "input_output_alias": (8, "bytes"),
        "buffer_donor": (18, "bytes"),
    },
    "Schedule": {"sequences": (1, ["SequenceEntry"])},
    "SequenceEntry": {"computation_id": (1, "int64"), "sequence": (2, "Sequence")},
    "Sequence": {"instruction_ids": (1, ["int64"])},
    "Computation": {
        "instructions": (2, ["Instruction"]),
        "program_shape": (4, "ProgramShape"),
        "id": (5, "int64"),
        "root_id": (6, "int64"),
    },
    "Instruction": {
        "name": (1, "string"),
        "opcode": (2, "string"),
        "shape": (3, "Shape"),
        "metadata": (7, "bytes"),
        "literal": (8, "Literal"),
        "parameter_number": (9, "int64"),
        "dimensions": (14, ["int64"]),
        "window": (15, "Window"),
        "exponent_bits": (18, "int32"),
        "mantissa_bits": (19, "int32"),
        "padding_config": (21, "Padding"),
        "custom_call_target": (28, "string"),
        "id": (35, "int64"),
        "operand_ids": (36, ["int64"]),
        "control_predecessor_ids": (37, ["int64"]),
        "called_computation_ids": (38, ["int64"]),
        "backend_config": (43, "bytes"),
        "comparison_direction": (63, "string"),
        "frontend_attributes": (68, "Attributes"),
        "comparison_type": (72, "string"),
        "custom_call_api_version": (77, "int64"),
        "comparison_order": (102, "string"),
    },
    "ProgramShape": {"result": (2, "Shape")},
    "Attributes": {"entries": (1, ["Attribute"])},
    "Attribute": {"key": (1, "string"), "value": (2, "string")},
    "Shape": {
        "element_type": (2, "int64"),
        "dimensions": (3, ["int64"]),
        "tuple_shapes": (4, ["Shape"]),
        "layout": (5, "Layout"),
        "is_dynamic_dimension": (6, ["bool"]),
    },
    "Layout": {
        "minor_to_major": (1, ["int64"]),
        "tiles": (6, ["bytes"]),
        "element_size_in_bits": (7, "int64"),
        "memory_space": (8, "int64"),
        "tail_padding_alignment_in_elements": (16, "int64"),
    },
    "Window": {"dimensions": (1, ["WindowDimension"])},
    "WindowDimension": {
        "size": (1, "int64"),
        "stride": (2, "int64"),
        "low": (3, "int64"),
        "high": (4, "int64"),
        "window_dilation": (5, "int64"),
        "base_dilation": (6, "int64"),
    },
    "Padding": {"dimensions": (1, ["PaddingDimension"])},
    "PaddingDimension": {"low": (1, "int64"), "high": (2, "int64"), "interior": (3, "int64")},
    "Literal": {
        "shape": (1, "Shape"),
        # Each of the others is named for the dtype whose elements it holds.
        "bool": (2, ["bool"]),
        "uint8": (3, "bytes"),
        "int32": (4, ["int32"]),
        "int64": (5, ["int64"]),
        "uint32": (6, ["uint32"]),
        "uint64": (7, ["uint64"]),
        "float32": (8, ["float"]),
        "float64": (9, ["double"]),
        "float16": (11, "bytes"),
        "complex64": (12, ["float"]),
        "bfloat16": (13, "bytes"),
        "int8": (15, "bytes"),
        "uint16": (16, "bytes"),
        "int16": (17, "bytes"),
        "complex128": (18, ["double"]),
        "float8_e5m2": (19, "bytes"),
        "float8_e4m3fn": (20, "bytes"),
    },
}

TUPLE = 13
# XLA's `PrimitiveType`s of a whole number of bytes.
DTYPES = {
    number: np.dtype(getattr(jnp, name))
    for number, name in {
        1: "bool",
        2: "int8",
        3: "int16",
        4: "int32",
        5: "int64",
        6: "uint8",
        7: "uint16",
        8: "uint32",
        9: "uint64",
        10: "float16",
        11: "float32",
        12: "float64",
        15: "complex64",
        16: "bfloat16",
        18: "complex128",
        19: "float8_e5m2",
        20: "float8_e4m3fn",
        23: "float8_e4m3b11fnuz",
        24: "float8_e5m2fnuz",
        25: "float8_e4m3fnuz",
        28: "float8_e4m3",
        29: "float8_e3m4",
        33: "float8_e8m0fnu",
    }.items()
}
ELEMENT_TYPES = {dtype: number for number, dtype in DTYPES.items()}


def _classes() -> dict[str, Any]:
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="hlo.proto", package="hlo", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            field = message.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, kind = Field.LABEL_REPEATED, kind[0]
            if kind in _SCHEMA:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".hlo.{kind}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _classes()
Module, Instruction, Shape = (
    _CLASSES[f"hlo.{name}"] for name in ("Module", "Instruction", "Shape")
)


def row_major(dtype: np.dtype, lengths: Sequence[int]) -> Message:
    order = range(len(lengths))[::-1]
    return Shape(
        element_type=ELEMENT_TYPES[dtype],
        dimensions=lengths,
        is_dynamic_dimension=[False] * len(lengths),
        layout={"minor_to_major": order, "tail_padding_alignment_in_elements": 1},
    )


def is_plain(shape: Message) -> bool:
    """Whether this is a dense array, not empty, in the device's ordinary memory."""
    layout = shape.layout
    return (
        shape.element_type in DTYPES
        and all(shape.dimensions)
        and not any(shape.is_dynamic_dimension)
        and len(layout.minor_to_major) == len(shape.dimensions)
        and not (layout.tiles or layout.element_size_in_bits or layout.memory_space)
    )


def literal_bytes(constant: Message) -> bytes:
    """The elements of a constant, or nothing if the schema lacks their dtype."""
    dtype = DTYPES[constant.shape.element_type]
    elements = getattr(constant.literal, dtype.name, b"")
    if isinstance(elements, bytes):
        return elements
    return np.array(elements, dtype.type(0).real.dtype).tobytes()


def may_be_changed(module: Message) -> bool:
    """JAX 0.10 forgets the donations of a changed module, which could double its memory."""
    return not donates(module) or jax.__version_info__ >= (0, 11)


def is_trial(module: Message) -> bool:
    """Whether this is one fusion that a GPU's autotuner has cut out of a program, to time it."""
    return module.entry_computation_name == "entry_computation"  # JAX calls its own "main".


def donates(module: Message) -> bool:
    return bool(module.input_output_alias or module.buffer_donor)


def attribute(instruction: Message, key: str) -> str | None:
    entries = instruction.frontend_attributes.entries
    return next((entry.value for entry in entries if entry.key == key), None)
