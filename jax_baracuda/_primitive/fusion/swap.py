"""Swaps kernels into a scheduled module, in each computation that launches its instructions."""

from collections.abc import Container, Iterator, Mapping

from jax_baracuda._primitive.fusion import hlo, rounding
from jax_baracuda._primitive.fusion.chains import Editor, Finder
from jax_baracuda._primitive.fusion.hlo import Message

_CONTROL_FLOW = ("call", "conditional", "while")
# On the CPU, a call with this attribute compiles a whole loop into one function. That saves the
# launches in each step, and cannot hold a kernel call. JAX 0.12 gives it to loops of any size.
_ONE_FUNCTION = "xla_cpu_small_call"
_BYTES_WORTH_THE_LAUNCHES = 2**14


def swap_kernels_in(serialized: bytes, find: Finder) -> bytes | None:
    """Takes an `HloModuleProto` to the changed one, or to None if it needs no change."""
    module = hlo.Module.FromString(serialized)
    # A trial chooses the code for a fusion that stays. It also lacks its program's stack frames,
    # of which XLA would warn if it read the module back.
    if hlo.is_trial(module) or not hlo.may_be_changed(module):
        return None
    computations = {each.id: each for each in module.computations}
    entry = module.entry_computation_id
    launching = _reached(entry, computations, _CONTROL_FLOW)
    in_functions = {ident for _, inside in _functions(launching, computations) for ident in inside}

    changed = {
        ident
        for scheduled in module.schedule.sequences
        if (ident := scheduled.computation_id) in launching
        and Editor(
            scheduled,
            computations,
            find,
            shares_buffers=hlo.donates(module) or ident != entry,
            least_bytes=_BYTES_WORTH_THE_LAUNCHES if ident in in_functions else 0,
        ).swap_all()
    }
    # Only the computations of fusions have no schedule.
    fused = computations.keys() - {each.computation_id for each in module.schedule.sequences}
    changed |= {ident for ident in fused if rounding.round_once(computations[ident])}
    if not changed:
        return None
    for call, inside in _functions(launching, computations):
        if inside & changed:
            entries = call.frontend_attributes.entries
            entries.remove(next(each for each in entries if each.key == _ONE_FUNCTION))
    _keep_only(module, _reached(entry, computations))
    return module.SerializeToString()


def _reached(
    start: int, computations: Mapping[int, Message], through: Container[str] | None = None
) -> set[int]:
    """The computations that `start` leads to, through these opcodes or through any."""
    reached, pending = {start}, [start]
    while pending:
        for each in computations[pending.pop()].instructions:
            if each.called_computation_ids and (through is None or each.opcode in through):
                pending += set(each.called_computation_ids) - reached
                reached.update(each.called_computation_ids)
    return reached


def _functions(
    callers: set[int], computations: Mapping[int, Message]
) -> Iterator[tuple[Message, set[int]]]:
    """Each call that is compiled into one function, and the computations inside it."""
    for ident in callers:
        for each in computations[ident].instructions:
            if each.opcode == "call" and hlo.attribute(each, _ONE_FUNCTION):
                yield each, _reached(each.called_computation_ids[0], computations, _CONTROL_FLOW)


def _keep_only(module: Message, used: set[int]) -> None:
    computations, sequences = module.computations, module.schedule.sequences
    for place in reversed(range(len(computations))):
        if computations[place].id not in used:
            del computations[place]
    for place in reversed(range(len(sequences))):
        if sequences[place].computation_id not in used:
            del sequences[place]
