"""What is done to each element, in a form that a jaxpr and the HLO made of it share."""

import dataclasses
import hashlib
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Var

from jax_baracuda._numerics import dtypes

# The elementwise operations of the XLA forms: JAX's names, and XLA's with their attributes.
_OPCODES = {
    "abs": "abs",
    "add": "add",
    "and": "and",
    "bitcast_convert_type": "bitcast-convert",
    "clamp": "clamp",
    "clz": "count-leading-zeros",
    "convert_element_type": "convert",
    "eq": "compare EQ",
    "ge": "compare GE",
    "gt": "compare GT",
    "le": "compare LE",
    "lt": "compare LT",
    "max": "maximum",
    "min": "minimum",
    "mul": "multiply",
    "ne": "compare NE",
    "neg": "negate",
    "not": "not",
    "or": "or",
    "reduce_precision": "reduce-precision {exponent_bits} {mantissa_bits}",
    "select_n": "select",
    "shift_left": "shift-left",
    "shift_right_logical": "shift-right-logical",
    "sub": "subtract",
}
ELEMENTWISE = frozenset(opcode.split()[0] for opcode in _OPCODES.values())
_COMMUTATIVE = {"add", "and", "maximum", "minimum", "multiply", "or"}
_MOVES = {"broadcast_in_dim", "reshape", "rev"}


@dataclasses.dataclass(frozen=True)
class Expression:
    """A node of a graph. Two with the same digest compute the same function of an element."""

    opcode: str
    dtype: np.dtype
    digest: str
    operands: tuple["Expression", ...] = dataclasses.field(compare=False, repr=False)


def _node(opcode: str, dtype: np.dtype, *operands: Expression, data: bytes = b"") -> Expression:
    text = " ".join([opcode, dtype.name, data.hex(), *(each.digest for each in operands)])
    digest = hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
    return Expression(opcode, dtype, digest, operands)


def element(dtype: np.dtype) -> Expression:
    return _node("element", dtype)


def constant(dtype: np.dtype, data: bytes) -> Expression:
    return _node("constant", dtype, data=data)


def is_zero(expression: Expression) -> bool:
    return expression == constant(expression.dtype, bytes(expression.dtype.itemsize))


def total(terms: Expression) -> Expression:
    """A sum, in however many stages it is formed."""
    return terms if terms.opcode == "sum" else _node("sum", terms.dtype, terms)


def apply(opcode: str, dtype: np.dtype, *operands: Expression) -> Expression:
    """An elementwise operation, less the differences that XLA's simplifier may bring in."""
    if opcode in ("convert", "bitcast-convert"):
        (operand,) = operands
        if opcode == "convert":
            operand = _before_widening(operand)
        elif operand.opcode == opcode:
            (operand,) = operand.operands
        return operand if operand.dtype == dtype else _node(opcode, dtype, operand)
    if opcode == "subtract" and _is_negative_zero(operands[0]):
        # This is a guard of `convert`. A GPU without bfloat16 subtraction widens for it.
        negated = _before_widening(operands[1])
        if negated.opcode == "negate":
            return apply("convert", dtype, *negated.operands)
    if dtype == jnp.bfloat16 and opcode == "reduce-precision 8 7":  # Its other guard.
        return operands[0]
    if opcode in _COMMUTATIVE:
        operands = tuple(sorted(operands, key=lambda each: each.digest))
    return _node(opcode, dtype, *operands)


def _before_widening(expression: Expression) -> Expression:
    """The operand of a conversion that changes no value, or else the expression itself."""
    if expression.opcode != "convert":
        return expression
    (operand,), dtype = expression.operands, expression.dtype
    exact = dtypes.holds(dtype, operand.dtype) and not dtypes.widening_flushes(operand.dtype, dtype)
    return operand if exact else expression


def _is_negative_zero(expression: Expression) -> bool:
    narrow = _before_widening(expression)
    dtype = narrow.dtype
    return dtype in dtypes.FLOATS and narrow == constant(dtype, np.array(-0.0, dtype).tobytes())


def of_form(form: ClosedJaxpr) -> Expression:
    """The expression of an XLA form, which has one operand and one result."""
    jaxpr: Any = form.jaxpr
    known = {jaxpr.invars[0]: element(jaxpr.invars[0].aval.dtype)}

    def read(atom: Any) -> Expression:
        if isinstance(atom, Var):
            return known[atom]
        return constant(atom.aval.dtype, np.asarray(atom.val, atom.aval.dtype).tobytes())

    for equation in jaxpr.eqns:
        name, (result,) = equation.primitive.name, equation.outvars
        operands = list(map(read, equation.invars))
        if name == "select_n":
            operands = [operands[0], operands[2], operands[1]]
        if name in _MOVES:
            known[result] = operands[0]
        elif name == "reduce_sum":
            known[result] = total(operands[0])
        else:
            opcode = _OPCODES[name].format(**equation.params)
            known[result] = apply(opcode, result.aval.dtype, *operands)
    return read(jaxpr.outvars[0])
