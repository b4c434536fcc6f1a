"""Works out what a chain of HLO instructions computes from one array."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jax_baracuda._numerics import dtypes
from jax_baracuda._primitive.fusion import expression, hlo, walk
from jax_baracuda._primitive.fusion.expression import Expression
from jax_baracuda._primitive.fusion.hlo import Message
from jax_baracuda._primitive.fusion.walk import Axis, Step, Unreadable, Walk


class Value(NamedTuple):
    """An array: `expression` of the source's elements along `walk`, or a constant without one."""

    shape: Message
    expression: Expression
    walk: Walk | None


def read_chain(
    chain: Sequence[Message],
    source: Message,
    instructions: Mapping[int, Message],
    computations: Mapping[int, Message],
) -> tuple[Expression, list[Axis]]:
    """What is done to each element of `source`, and how it moves in memory.

    Raises `Unreadable` for any instruction, shape or movement that no kernel could stand in for.
    """
    shape = source.shape
    _require(hlo.is_plain(shape))
    in_order = _from_memory(walk.join([[Step(_size(shape), 1)]]), shape)
    values = {source.id: Value(shape, expression.element(hlo.DTYPES[shape.element_type]), in_order)}
    for link in chain:
        operands = [
            values.get(each) or _read(instructions[each], [], computations)
            for each in link.operand_ids
        ]
        values[link.id] = result = _read(link, operands, computations)
    if result.walk is None:
        raise Unreadable
    return result.expression, list(walk.axes(_to_memory(result.walk, result.shape), _size(shape)))


def _read(
    instruction: Message, operands: Sequence[Value], computations: Mapping[int, Message]
) -> Value:
    opcode, shape = instruction.opcode, instruction.shape
    _require(hlo.is_plain(shape))
    dtype = hlo.DTYPES[shape.element_type]
    called = [computations[each] for each in instruction.called_computation_ids]
    if opcode == "fusion":
        return _read_computation(called[0], operands, computations)._replace(shape=shape)
    if opcode == "constant":
        _require(_size(shape) == 1)
        return Value(shape, expression.constant(dtype, hlo.literal_bytes(instruction)), None)
    if opcode in expression.ELEMENTWISE:
        if opcode == "compare":
            # A total order of floats has a place for NaN.
            is_total = "TOTAL" in instruction.comparison_type + instruction.comparison_order
            _require(not (is_total and dtypes.is_float(operands[0].expression.dtype)))
            opcode += f" {instruction.comparison_direction}"
        elif opcode == "reduce-precision":
            opcode += f" {instruction.exponent_bits} {instruction.mantissa_bits}"
        walks = {each.walk for each in operands if each.walk is not None}
        _require(len(walks) <= 1)
        _require(all(each.walk is None or _size(each.shape) == _size(shape) for each in operands))
        result = expression.apply(opcode, dtype, *(each.expression for each in operands))
        return Value(shape, result, next(iter(walks), None))

    _require(bool(operands))
    x = operands[0]
    if opcode == "bitcast":  # On a GPU it also stands for `bitcast-convert`.
        _require(_size(x.shape) == _size(shape))
        x = x._replace(expression=expression.apply("bitcast-convert", dtype, x.expression))
    _require(x.expression.dtype == dtype)
    if opcode in ("reduce", "reduce-window", "pad"):
        return _read_stage_of_sum(instruction, operands, called)
    _require(opcode in ("bitcast", "broadcast", "copy", "reshape", "reverse", "transpose"))
    return Value(
        shape, x.expression, None if x.walk is None else _move(instruction, x.shape, x.walk)
    )


def _read_computation(
    computation: Message, arguments: Sequence[Value], computations: Mapping[int, Message]
) -> Value:
    values: dict[int, Value] = {}
    for each in computation.instructions:
        if each.opcode == "parameter":
            argument = arguments[each.parameter_number]
            _require(_memory_order(each.shape) == _memory_order(argument.shape))
            values[each.id] = argument
        else:
            values[each.id] = _read(each, [values[i] for i in each.operand_ids], computations)
    return values[computation.root_id]


def _move(instruction: Message, operand: Message, steps: Walk) -> Walk:
    lengths, named = operand.dimensions, instruction.dimensions
    match instruction.opcode:
        case "bitcast":
            return _from_memory(_to_memory(steps, operand), instruction.shape)
        case "broadcast":
            return walk.broadcast(steps, lengths, instruction.shape.dimensions, named)
        case "reverse":
            return walk.reverse(steps, lengths, named)
        case "transpose":
            return walk.transpose(steps, lengths, named)
    return steps


def _read_stage_of_sum(
    instruction: Message, operands: Sequence[Value], called: Sequence[Message]
) -> Value:
    """XLA cuts a long sum into stages: by windows on the CPU, and after padding on a GPU."""
    _require(len(operands) == 2 and expression.is_zero(operands[1].expression))
    x = operands[0]
    if x.walk is None:
        raise Unreadable
    lengths, new_lengths = x.shape.dimensions, instruction.shape.dimensions
    if instruction.opcode == "reduce":
        terms = dict.fromkeys(instruction.dimensions, 1)
    elif instruction.opcode == "pad":
        pads = instruction.padding_config.dimensions
        _require(all(pad.low >= 0 and pad.high >= 0 for pad in pads))
        terms = {axis: n for axis, n in enumerate(new_lengths) if n != lengths[axis]}
    else:
        windows = instruction.window.dimensions
        _require(all(map(_covers_once, windows, lengths)))
        terms = {
            axis: n
            for axis, n in enumerate(new_lengths)
            if n != lengths[axis] or windows[axis].size > 1
        }
    _require(all(map(_is_addition, called)))
    result = expression.total(x.expression) if called else x.expression
    return Value(instruction.shape, result, walk.gather_terms(x.walk, lengths, terms))


def _covers_once(window: Message, length: int) -> bool:
    return (
        window.size == window.stride
        and min(window.low, window.high) >= 0
        and (window.low + length + window.high) % window.size == 0
        and window.window_dilation == window.base_dilation == 1
    )


def _is_addition(computation: Message) -> bool:
    *parameters, root = computation.instructions
    return (
        [each.opcode for each in computation.instructions] == ["parameter", "parameter", "add"]
        and root.id == computation.root_id
        and set(root.operand_ids) == {each.id for each in parameters}
    )


def _require(condition: bool) -> None:
    if not condition:
        raise Unreadable


def _size(shape: Message) -> int:
    return math.prod(shape.dimensions)


def _memory_order(shape: Message) -> list[int]:
    return list(reversed(shape.layout.minor_to_major))


def _to_memory(steps: Walk, shape: Message) -> Walk:
    return walk.transpose(steps, shape.dimensions, _memory_order(shape))


def _from_memory(steps: Walk, shape: Message) -> Walk:
    order = _memory_order(shape)
    return walk.transpose(steps, [shape.dimensions[i] for i in order], np.argsort(order).tolist())
