"""Two clocks: the device's own on a GPU, and the wall clock elsewhere."""

import collections
import dataclasses
import random
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax

# Starts some work. The argument counts the calls, so that the inputs can rotate.
Call = Callable[[int], Any]


@dataclasses.dataclass(frozen=True)
class Timing:
    """One call's microseconds and, on a GPU, what it launched and how long each kernel took."""

    time: float
    launches: float | None = None
    kernels: dict[str, float] = dataclasses.field(default_factory=dict)


class Timer(Protocol):
    name: str
    # How many bytes the cases that are timed together may move.
    batch_bytes: int

    def time(self, calls: Sequence[Call]) -> list[Timing]: ...


def _seconds(call: Call, turn: int, wait: Callable[[Any], Any]) -> float:
    start = time.perf_counter()
    result = call(turn)
    wait(result)
    return time.perf_counter() - start


class WallTimer:
    """Takes the median, and alternates between the calls so that a busy spell slows them all."""

    name = "median wall time"
    batch_bytes = 0

    _FEWEST_TURNS, _MOST_TURNS = 3, 15
    _SECONDS_FOR_EACH = 1.0
    _LONGEST_PAUSE = 0.1

    def time(self, calls: Sequence[Call]) -> list[Timing]:
        samples: list[list[float]] = [[] for _ in calls]
        pairs, rng = list(zip(calls, samples, strict=True)), random.Random(0)
        for turn in range(self._MOST_TURNS):
            for call, seconds in rng.sample(pairs, len(pairs)):
                if turn < self._FEWEST_TURNS or sum(seconds) < self._SECONDS_FOR_EACH:
                    seconds.append(_seconds(call, turn, jax.block_until_ready))
                    # XLA frees a call's temporaries after its result is ready, and the next
                    # contender would pay for that. It takes less time than the call did.
                    time.sleep(min(seconds[-1], self._LONGEST_PAUSE))
        return [Timing(1e6 * statistics.median(seconds)) for seconds in samples]


class DeviceTimer:
    """Adds up the kernels, copies and memsets that PyTorch's profiler sees, JAX's included.

    Starting the profiler is slow, so one profile takes many calls. A marker kernel runs between
    them on an idle device, and the timeline is cut at the markers.
    """

    name = "device time"

    _MARKER = "spin_kernel"
    _FEWEST_TURNS, _MOST_TURNS = 2, 12
    _SECONDS_FOR_EACH = 0.006

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.batch_bytes = torch.cuda.get_device_properties(0).total_memory // 8
        self._profile([(lambda _: None, 1)])  # The first profile loads the tracing library.

    def time(self, calls: Sequence[Call]) -> list[Timing]:
        work = [(call, self._turns(call)) for call in calls]
        groups = self._cut(self._profile(work))
        if len(groups) != len(work):
            # A marker was lost. A profile of a single call needs none.
            groups = [
                [e for e in self._profile([each]) if self._MARKER not in e[0]] for each in work
            ]
        self._torch.cuda.empty_cache()
        timings = []
        for (call, turns), events in zip(work, groups, strict=True):
            if not events or len(events) % turns:
                # Some of its events were lost, or else its calls differ.
                events = [e for e in self._profile([(call, turns)]) if self._MARKER not in e[0]]
            kernels: dict[str, float] = collections.defaultdict(float)
            for name, duration in events:
                kernels[name] += duration / turns
            timings.append(Timing(sum(kernels.values()), len(events) / turns, dict(kernels)))
        return timings

    def _wait(self, result: Any) -> None:
        jax.block_until_ready(result)
        self._torch.cuda.synchronize()

    def _turns(self, call: Call) -> int:
        affordable = int(self._SECONDS_FOR_EACH / _seconds(call, 0, self._wait))
        return min(max(affordable, self._FEWEST_TURNS), self._MOST_TURNS)

    def _mark(self) -> None:
        self._torch.cuda._sleep(1000)
        self._torch.cuda.synchronize()

    def _profile(self, work: Sequence[tuple[Call, int]]) -> list[tuple[str, float]]:
        """The name and microseconds of all that the device ran, in order."""
        profiler = self._torch.profiler
        with (
            warnings.catch_warnings(action="ignore"),  # About schedules, which are not used here.
            profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile,
        ):
            # The profiler drops events that clock skew puts outside its window.
            time.sleep(0.01)
            for call, turns in work:
                self._mark()
                for turn in range(1, turns + 1):
                    result = call(turn)
                self._wait(result)
            time.sleep(0.01)
        on_device = self._torch.autograd.DeviceType.CUDA
        events = [event for event in profile.events() if event.device_type == on_device]
        events.sort(key=lambda event: event.time_range.start)
        return [(event.name, event.time_range.elapsed_us()) for event in events]

    def _cut(self, events: list[tuple[str, float]]) -> list[list[tuple[str, float]]]:
        groups: list[list[tuple[str, float]]] = []
        for event in events:
            if self._MARKER in event[0]:
                groups.append([])
            elif groups:
                groups[-1].append(event)
        return groups
