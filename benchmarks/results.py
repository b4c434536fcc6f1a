"""What a run measured, and its form as JSON. Times are in microseconds."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

# Each operation, with the heading of its cases' labels.
OPS = {
    "flip": "input, axes",
    "repeat": "input, repeats",
    "repeat_grad": "input, repeats",
    "cast": "input, to",
    "unique_consecutive": "input, mean run, size",
    "repeat_interleave": "input, mean count",
    "repeat_interleave_grad": "input, mean count",
    "unique": "input, distinct values",
    "segment_reduce": "input, op, mean length",
    "segment_softmax": "input, mean length",
    "segment_scan": "input, op, mean length",
    "segment_index": "results, mean length",
    "compress": "input, kept",
    "true_indices": "input, true",
    "group_by": "keys, groups",
    "unique_options": "input, distinct values, option",
    "segment_sum": "data, segments",
}
SEGMENT_OPS = ("segment_reduce", "segment_softmax", "segment_scan", "segment_index")
SELECTING_OPS = ("compress", "true_indices")
# A sort bounds these, and a copy does not.
SORTING_OPS = ("unique", "group_by", "unique_options", "segment_sum")
# What stands for the operation in the record of a whole program.
PROGRAM = "program"
SECTIONS = (
    "programs",
    "tables",
    "sweep",
    "gradients",
    "options",
    "scaling",
    "short",
    "small",
    "compiling",
)
PEERS = ("XLA", "PyTorch", "CUB", "NumPy")
# The contenders for compile time: no call of the library in the process, none in the program, many.
WITHOUT, UNUSED, USED = "without the library", "library unused", "library used"
PLAIN_JAX, XLA_FORMS = "plain JAX", 'implementation="xla"'
REPEATABLE_XLA = "XLA, repeatable"


@dataclasses.dataclass
class Record:
    """One case. The library's own contenders are named "native" and "default".

    Attributes:
        limit: The time that a copy of the same bytes takes.
        base: The label of the case that this one is compared with.
        base_figures: That case's limit and time, where it has no record of its own.
        flat_peers_count: Whether PyTorch and CUB do the same work as the library.
        goal: For a whole program, a contender and the multiple of its time to stay within.
        is_in_mean: Whether it is one of the whole programs that fuse, whose mean has a target.
        suits_atomics: Whether peers that add with atomics are allowed to be faster.
        times: Each contender's time, if it gave the right result.
        errors: Why the others have none.
        plans: What the planner chose.
        kernels: On a GPU, the time of each kernel that the library's call launched.
    """

    section: str
    op: str
    label: str
    limit: float | None
    base: str | None
    flat_peers_count: bool
    workspace_allowed: int
    goal: tuple[str, float] | None = None
    is_in_mean: bool = True
    suits_atomics: bool = False
    workspace: int | None = None
    launches: float | None = None
    base_figures: tuple[float | None, float | None] | None = None
    times: dict[str, float] = dataclasses.field(default_factory=dict)
    errors: dict[str, str] = dataclasses.field(default_factory=dict)
    plans: list[str] = dataclasses.field(default_factory=list)
    kernels: dict[str, float] = dataclasses.field(default_factory=dict)

    def time(self, contender: str = "native") -> float | None:
        """A peer's time is that of its fastest form."""
        if contender not in PEERS:
            return self.times.get(contender)
        forms = [time for name, time in self.times.items() if name.startswith(contender)]
        return min(forms, default=None)

    def share(self, contender: str = "native") -> float | None:
        return ratio(self.limit, self.time(contender))

    def over_goal(self) -> float | None:
        """The default's time as a multiple of the goal."""
        contender, factor = self.goal or ("native", 1)
        return ratio(ratio(self.time("default"), self.time(contender)), factor)

    def best_peer_time(self, peers: Sequence[str] = PEERS) -> float | None:
        times = (self.time(peer) for peer in peers if self.flat_peers_count or peer == "XLA")
        return min(filter(None, times), default=None)


@dataclasses.dataclass
class Results:
    """A run. `cuts` is how often each case's longest axis was cut to a quarter."""

    command: str
    device: str
    on_gpu: bool
    clock: str
    versions: dict[str, str]
    seed: int
    cuts: int
    copy_gigabytes_per_second: dict[str, float]
    records: list[Record] = dataclasses.field(default_factory=list)

    def section(self, name: str, op: str | None = None) -> list[Record]:
        return [each for each in self.records if each.section == name and op in (None, each.op)]

    def base_of(self, record: Record) -> Record:
        if record.base_figures:
            limit, time = record.base_figures
            times = {"native": time} if time else {}
            return Record("base", record.op, record.base or "", limit, None, True, 0, times=times)
        return next(
            r for r in reversed(self.records) if (r.op, r.label) == (record.op, record.base)
        )

    def slowdown(self, record: Record) -> float | None:
        """The time for each byte, as a multiple of that of the case it is compared with."""
        return ratio(self.base_of(record).share(), record.share())

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def load(path: Path) -> Results:
    try:
        run = Results(**(fields := json.loads(path.read_text())))
        return dataclasses.replace(run, records=[Record(**each) for each in fields["records"]])
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is not a file that --json wrote: {error}") from error


def merge(runs: Sequence[Results]) -> Results:
    """Several runs as one. A case that several of them measured is taken from the last."""
    if len({(run.device, run.cuts) for run in runs}) > 1:
        raise ValueError("the files come from different devices or sizes: load them one by one")
    records = {(each.section, each.op, each.label): each for run in runs for each in run.records}
    seed = next((run.seed for run in reversed(runs) if run.section("sweep")), runs[-1].seed)
    return dataclasses.replace(runs[-1], seed=seed, records=list(records.values()))
