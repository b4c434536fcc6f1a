"""Which cases each section of the benchmark measures, and against which peers."""

import dataclasses
from collections.abc import Iterator, Sequence

from benchmarks import (
    compile_time,
    fixed_cases,
    grouping_programs,
    segment_programs,
    sweep,
    whole_programs,
)
from benchmarks.cases import Case
from benchmarks.results import PEERS


@dataclasses.dataclass(frozen=True)
class Entry:
    """A case in a section. `base` is the case that its time is compared with, if any."""

    section: str
    case: Case
    peers: tuple[str, ...] = ()
    base: Case | None = None

    @property
    def name(self) -> str:
        return f"{self.case.op} {self.case.label}"


def _all_entries(section: str, seed: int, cuts: int) -> Iterator[Entry]:
    def cut(case: Case) -> Case:
        for _ in range(cuts):
            case = case.scaled(1 / 4)
        return case

    match section:
        case "programs":
            programs = (
                *whole_programs.PROGRAMS,
                *segment_programs.PROGRAMS,
                *grouping_programs.PROGRAMS,
            )
            yield from (Entry(section, cut(case), ("XLA",)) for case in programs)
        case "tables":
            yield from (Entry(section, cut(case), PEERS) for case in fixed_cases.TABLES)
        case "sweep":
            yield from (Entry(section, cut(case), ("XLA",)) for case in sweep.draw(seed))
        case "gradients":
            yield from (Entry(section, cut(case), ("XLA",)) for case in fixed_cases.GRADIENTS)
        case "options":
            for case, plain in fixed_cases.OPTIONS:
                yield Entry(section, cut(case), base=cut(plain))
        case "scaling":
            for case in map(cut, fixed_cases.SCALING):
                yield Entry(section, case.scaled(10), base=case)
        case "compiling":
            yield Entry(section, compile_time.transformer(24))
        case "short":
            for case, long in fixed_cases.SHORT_ROWS:
                yield Entry(section, cut(case), base=cut(long))
        case "small":
            yield from (Entry(section, case) for case in fixed_cases.SMALL)


def select(
    sections: Sequence[str], ops: Sequence[str], match: str, peers: bool, seed: int, cuts: int
) -> list[Entry]:
    """The chosen entries, and the cases that they are compared with."""
    chosen = [
        entry if peers else dataclasses.replace(entry, peers=())
        for section in sections
        for entry in _all_entries(section, seed, cuts)
        if entry.case.op in ops and match in entry.name
    ]
    present = {entry.case for entry in chosen}
    bases = dict.fromkeys(each.base for each in chosen if each.base and each.base not in present)
    return [Entry("base", case) for case in bases] + chosen
