"""The benchmark's cases, peers, bookkeeping and reports, on tiny inputs. No time is asserted."""

import collections
import contextlib
import csv
import dataclasses
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_baracuda as jb

# Last on the path, so that the checkout's sources do not hide the installed package.
sys.path.append(str(Path(__file__).parents[2]))

from benchmarks import (
    cases,
    compile_time,
    data_file,
    fixed_cases,
    grouping_cases,
    measure,
    report,
    results,
    sections,
    segment_cases,
    selection_cases,
    sweep,
    targets,
    whole_programs,
)
from benchmarks.__main__ import main
from benchmarks.timers import DeviceTimer

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def settings_of_the_benchmark(monkeypatch):
    """Also undoes what `main` sets. These programs take far longer to optimise than to run."""
    if measure.on_gpu() and "cuda" not in jb.native_platforms():
        pytest.skip(
            "the benchmark runs on JAX's default device, and this build has no CUDA kernels"
        )
    monkeypatch.setattr(os, "environ", os.environ.copy())
    were_on = {
        name: jax.config.values[name]
        for name in ("jax_enable_x64", "jax_disable_most_optimizations")
    }
    for name in were_on:
        jax.config.update(name, True)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield
    for name, was_on in were_on.items():
        jax.config.update(name, was_on)


def run(*entries):
    return measure.measure(entries, "test", seed=0, cuts=9, save=lambda _: None)


@pytest.mark.parametrize(
    "case",
    [
        cases.Flip("u8", (5, 7, 3), (0, 2), inplace=True),
        cases.Repeat("f16", (5, 3), (2, 3)),
        cases.RepeatGrad("bf16", (5, 3), (2, 7)),
        cases.Cast("i64", (99,), "bf16"),
        cases.UniqueConsecutive("f32", (2, 99), size=40, mean_run=3),
        cases.RepeatInterleave("f32", (2, 9), 2, "skewed"),
        cases.RepeatInterleaveGrad("bf16", (2, 9, 3), 2),
        grouping_cases.Unique("i32", (2, 40), 9),
        *(segment_cases.SegmentReduce("f32", (2, 40, 3), 3, op) for op in ("mean", "argmax")),
        segment_cases.SegmentReduce("bf16", (2, 90), 3, "logsumexp", skewed=True, gradient=True),
        segment_cases.SegmentSoftmax("bf16", (2, 40), 3, gradient=True),
        segment_cases.SegmentScan("f32", (2, 8, 3), 3, "sum"),
        segment_cases.SegmentIndex("i32", (2, 40), 3),
        selection_cases.Compress("i32", (2, 9), 0.3),
        selection_cases.Compress("bf16", (2, 20, 3), 0.3, skewed=True, gradient=True),
        selection_cases.TrueIndices("bool", (2, 40), 0.3),
        grouping_cases.GroupBy("i32", (2, 40), 5),
        grouping_cases.UniqueWithOption("i64", (2, 12), 7),
        grouping_cases.UniquePairs("i32", (1, 12, 2), 3),
        grouping_cases.SegmentSum("bf16", (40, 3), 5, suits_atomics=True),
        grouping_cases.SegmentSum("f32", (40,), 5, gradient=True),
    ],
    ids=lambda case: case.op,
)
def test_peers_agree_with_the_library(case):
    (record,) = run(sections.Entry("tables", case, ("XLA", "PyTorch", "NumPy"))).records
    assert record.errors == {}
    assert set(record.times) >= {"native", *case.xla_peers()}
    assert record.plans
    unsaved = set(record.times) - set(data_file.TIMES.values())
    assert [name for name in unsaved if not name.startswith(results.PEERS)] == []


def test_wrong_or_failing_contender_is_reported_and_not_timed():
    class Faulty(cases.Flip):
        def xla_peers(self):
            return {"XLA wrong": jnp.negative, "XLA broken": lambda x: x.no_such_method()}

    class NotNative(cases.Flip):
        def call(self, implementation, *inputs):
            return super().call("xla", *inputs)

    entries = [
        sections.Entry("tables", c("f32", (9,), (0,)), ("XLA",)) for c in (Faulty, NotNative)
    ]
    measured = run(*entries)
    faulty, not_native = measured.records
    assert (set(faulty.times), set(faulty.errors)) == (
        {"native", "default"},
        {"XLA wrong", "XLA broken"},
    )
    assert "no call to jax_baracuda_flip" in not_native.errors["native"]
    assert {verdict.met for verdict in targets.verdicts(measured)} == {None}
    assert "## Failures" in report.markdown(measured)


def test_whole_programs_agree_with_their_references_and_get_a_verdict():
    entries = sections.select(["programs"], [results.PROGRAM], "", True, seed=0, cuts=9)
    measured = run(*entries)
    assert [record.errors for record in measured.records] == [{}] * 24
    contenders = {"default", "native", results.PLAIN_JAX, results.XLA_FORMS}
    assert all(set(record.times) == contenders for record in measured.records[:20])
    assert all(record.over_goal() for record in measured.records)
    assert [verdict.met is None for verdict in targets.verdicts(measured)] == [False] * 2
    assert "RMS norm's gradient" in report.markdown(measured)


def test_whole_program_that_is_slightly_wrong_is_not_timed():
    def program(ops, x):
        return ops.flip(x) * (1 if ops is whole_programs.PLAIN else 1.02)

    case = whole_programs.program("wrong", program, whole_programs.Input("f32", (9,)))
    (record,) = run(sections.Entry("programs", case, ("XLA",))).records
    assert set(record.times) == {results.PLAIN_JAX}


def test_compile_time_is_taken_in_each_kind_of_process():
    times = compile_time.times(compile_time.transformer(1), rounds=1)
    assert set(times) == {results.WITHOUT, results.UNUSED, results.USED}


def test_program_is_judged_by_its_own_goal():
    def record(goal, default):
        fields = ("programs", results.PROGRAM, "", 1, None, True, 0, goal)
        times = {"default": default, "native": 50, results.PLAIN_JAX: 100}
        return results.Record(*fields, times=times)

    records = [record((results.PLAIN_JAX, 1.25), 125), record(("native", 1), 80)]
    measured = results.Results("", "", True, "", {}, 0, 0, {"XLA": 1.0}, records)
    figures = [(each.value, each.met) for each in targets.verdicts(measured)]
    assert figures == [(1.6, False), (pytest.approx(1), False)]


def is_selection(case):
    """The bytes of such a case are known only by counting its whole mask."""
    return isinstance(case, selection_cases.Selection)


def test_fixed_cases_move_the_bytes_that_their_shapes_say():
    named = {f"{case.op} {case.label}": case for case in fixed_cases.TABLES}
    assert len(named) == len(fixed_cases.TABLES)
    moved = {name: case.bytes_moved for name, case in named.items() if not is_selection(case)}
    assert {case.op for case in fixed_cases.TABLES} == set(results.OPS)
    assert moved["flip f32[8192, 8192], (1)"] == 2 * 2**28
    assert moved["repeat_grad f32[4096, 4096], (2, 2)"] == 5 * 2**26
    assert moved["cast f16[134217728], i64"] == 10 * 2**27
    assert moved["unique_consecutive i32[4194304, 16], 2, 16"] == 3 * 2**28 + 2**24
    assert moved["repeat_interleave f32[16, 65536], 8, skewed"] == pytest.approx(344e6, rel=0.01)
    assert moved["segment_reduce f32[1, 67108864], sum, 8"] == 2**28 + 2 * 2**25
    assert moved["segment_reduce f32[16, 4194304], max, 8, skewed"] == 2**28 + 2 * 64 * 52428
    assert moved["segment_index i32[4096, 8192], 300"] == 2**28 + 4 * 4096 * 27
    assert moved["group_by i32[4096, 4096], 64"] == 2**27 + 2**20
    assert moved["unique_options i64[1, 262144], 50000, return_inverse"] == 12 * 312144 + 4
    assert moved["segment_sum bf16[1048576, 512], 131072"] == 2**30 + 2**27 + 2**22


def test_compress_has_the_largest_count_as_its_size_and_reads_only_kept_features():
    narrow, wide = (selection_cases.Compress("f32", (3, 400, *f), 0.25) for f in ((), (5,)))
    counts = np.sum(jax.device_get(jax.jit(wide.mask)()), 1)
    assert counts.min() < wide.size == counts.max() == pytest.approx(100, abs=30)
    assert narrow.bytes_moved == 3 * (400 * 5 + 4 * counts.max() + 4)
    assert wide.bytes_moved == 3 * (400 + 20 * counts.max() + 4) + 20 * counts.sum()


def test_cutting_a_case_keeps_an_odd_length_odd():
    assert cases.Flip("f16", (8191, 16385), (1,)).scaled(1 / 4).shape == (8191, 4097)
    assert cases.Repeat("f32", (3,), (4096,)).scaled(1 / 4).repeats == (1024,)
    assert cases.UniqueConsecutive("i32", (1, 4096), 512, 8).scaled(1 / 4).size == 128


def test_sweep_follows_its_seed_and_its_mix():
    problems = sweep.draw(3)
    assert problems == sweep.draw(3) != sweep.draw(4)
    mix = collections.Counter(case.op for case in problems)
    assert list(mix.values()) == [40, 40, 40, 20, 20, 20, 20, 24, 12, 16, 8, 12, 8]
    by_shape = [
        c for c in problems if not (isinstance(c, cases.RepeatInterleave) or is_selection(c))
    ]
    smallest_mask = min(filter(is_selection, problems), key=lambda case: case.mask_and_count_bytes)
    assert all(250e6 < case.bytes_moved < 600e6 for case in [*by_shape, smallest_mask])


@pytest.mark.parametrize("lost", [None, 0, 1], ids=["nothing", "a marker", "a kernel"])
def test_device_timer_gives_each_call_its_own_kernels_when_the_profile_loses(lost):
    timeline, profiles = [], []

    def launch(name, microseconds):
        span = SimpleNamespace(start=len(timeline), elapsed_us=lambda: microseconds)
        timeline.append(SimpleNamespace(name=name, time_range=span, device_type="gpu"))

    @contextlib.contextmanager
    def profile(activities):
        timeline.clear()
        profiles.append(activities)
        yield SimpleNamespace(events=lambda: timeline[::-1])
        if lost is not None and len(profiles) == 2:
            del timeline[lost]

    torch = SimpleNamespace(
        profiler=SimpleNamespace(profile=profile, ProfilerActivity=SimpleNamespace(CUDA=1)),
        autograd=SimpleNamespace(DeviceType=SimpleNamespace(CUDA="gpu")),
        cuda=SimpleNamespace(
            get_device_properties=lambda _: SimpleNamespace(total_memory=80),
            _sleep=lambda _: launch("at::cuda::spin_kernel(long)", 1000),
            synchronize=lambda: None,
            empty_cache=lambda: None,
        ),
    )
    calls = [lambda _: (launch("memset", 2), launch("scan", 30)), lambda _: launch("scan", 7)]
    first, second = DeviceTimer(torch).time(calls)
    assert (first.launches, first.kernels) == (2, pytest.approx({"memset": 2, "scan": 30}))
    assert (second.launches, second.time) == (1, pytest.approx(7))


def test_gpu_verdicts_cap_shares_and_ignore_peers_that_do_less():
    def record(label, native, **peers):
        fields = ("tables", "unique_consecutive", label, 100, None, False, 1000)
        return results.Record(*fields, workspace=0, times={"native": native, **peers})

    records = [record("i32", 50, XLA=100), record("u8", 400, XLA=500, CUB=100)]
    measured = results.Results("", "", True, "", {}, 0, 0, {"XLA": 1.0}, records)
    assert [dataclasses.astuple(each)[1:3] for each in targets.verdicts(measured)] == [
        (pytest.approx(0.5), 0.82),
        (0.25, 0.69),
        (0.8, 1.05),
        (0, 1),
    ]


def test_sorts_are_judged_by_the_best_peer_and_one_sum_may_trail_atomics():
    def record(op, native, **fields):
        times = {"native": native, "XLA scatter": 400, "PyTorch plainly": 100}
        return results.Record(
            "tables", op, "", 1, None, True, 1, workspace=0, times=times, **fields
        )

    records = [record("group_by", 40), record("segment_sum", 20)]
    records.append(record("segment_sum", 180, suits_atomics=True))
    measured = results.Results("", "", True, "", {}, 0, 0, {"XLA": 1.0}, records)
    figures = [(round(each.value, 6), each.met) for each in targets.verdicts(measured)]
    assert figures[:3] == [(0.4, True), (0.4, False), (0.4, True)]
    assert figures[3:7] == [(0.6, True), (0.6, False), (0.2, True), (1.8, True)]


def test_saved_run_gives_the_same_report(tmp_path, capsys):
    saved, data = tmp_path / "run.json", tmp_path / "device.csv"
    chosen = ["--match", "flip f32[8, 32], (1)", "--cuts", "9"]
    assert main([*chosen, "--json", str(saved), "--csv", str(data)]) == 0
    printed = capsys.readouterr().out
    records = json.loads(saved.read_text())["records"]
    assert [record["section"] for record in records] == ["tables", "options"]
    assert [row["case"] for row in rows_of(data)] == [record["label"] for record in records]
    assert main(["--load", str(saved), "--csv", str(tmp_path / "again.csv")]) == 0
    assert capsys.readouterr().out == printed
    assert (tmp_path / "again.csv").read_text() == data.read_text()


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def made_up_run(command, *records, **changes):
    fields = (command, "a GPU", True, "device time", {"JAX": "1.0"}, 0, 0, {"XLA": 3000.0})
    return dataclasses.replace(results.Results(*fields, list(records)), **changes)


def made_up_record(section, label, native, op="flip", base=None, **fields):
    times = {"native": native} | fields.pop("times", {})
    return results.Record(section, op, label, 100, base, True, 64, times=times, **fields)


def test_data_file_gives_the_verdicts_of_the_run(tmp_path):
    peers = {"XLA scatter": 400.5, "XLA sort": 300.25, "PyTorch": 350}
    program = {"default": 90, results.PLAIN_JAX: 80}
    small = {"eager": 7, "eager jnp.flip": 5, "compile": 1866399, "compile plain JAX": 2e6}
    measured = made_up_run(
        "first",
        made_up_record("base", "a tenth", 12, workspace=0),
        made_up_record("programs", "p", 99, results.PROGRAM, goal=("native", 1.25), times=program),
        made_up_record("tables", "a, b", 125, workspace=16, times=peers),
        made_up_record(
            "tables", "c", 600, "segment_sum", workspace=0, times=peers, suits_atomics=True
        ),
        made_up_record("scaling", "ten", 114, base="a tenth", workspace=0),
        made_up_record("small", "d", 2, workspace=0, launches=1, times=small),
    )
    data_file.update(tmp_path / "gpu.csv", [measured])
    (saved,) = data_file.read(tmp_path / "gpu.csv")
    assert targets.verdicts(saved) == targets.verdicts(measured)
    assert {verdict.met for verdict in targets.verdicts(saved)} >= {True, False}


def test_run_replaces_its_own_rows_and_the_rest_keep_their_origin_and_their_base(tmp_path):
    path = tmp_path / "gpu.csv"
    plain, other = made_up_record("tables", "a", 200), made_up_record("tables", "b", 300)
    option = made_up_record("options", "a, in place", 400, base="a")
    data_file.update(path, [made_up_run("first", plain, other, option)])
    before = rows_of(path)
    data_file.update(path, [made_up_run("second", made_up_record("tables", "a", 100))])
    replaced, *kept = rows_of(path)
    assert (replaced["case"], replaced["native"], replaced["command"]) == ("a", "100", "second")
    assert kept == before[1:]
    merged = results.merge(data_file.read(path))
    assert merged.slowdown(*merged.section("options")) == 2


def test_failure_stays_a_failure_in_the_data_file(tmp_path, capsys):
    failed = made_up_record("tables", "a", None, errors={"native": "wrong result"})
    data_file.update(tmp_path / "gpu.csv", [made_up_run("first", failed)])
    assert main(["--load", str(tmp_path / "gpu.csv"), "--summary"]) == 1
    assert "flip a, native: failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    "change", [{"device": "another"}, {"clock": "wall time"}, {"cuts": 1}, {"seed": 1}], ids=str
)
def test_data_file_refuses_figures_that_do_not_go_with_its_own(change, tmp_path, capsys):
    path, record = tmp_path / "gpu.csv", made_up_record("sweep", "a", 200)
    data_file.update(path, [made_up_run("first", record)])
    before = path.read_text()
    made_up_run("second", record, **change).save(tmp_path / "run.json")
    with pytest.raises(SystemExit):
        main(["--load", str(tmp_path / "run.json"), "--csv", str(path)])
    assert f"would mix rows whose {next(iter(change))} is" in capsys.readouterr().err
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("section,op", "op,section", "does not name the columns"),
        (",200,", ",fast,", "line 2: could not convert"),
        (",200,", ",-200,", "line 2: a figure must be finite"),
        (",200,", ",", "line 2: it must have"),
        ("flip,a", "flop,a", "line 2: the benchmark has no 'flop'"),
    ],
)
@pytest.mark.parametrize("flag", ["--load", "--csv"])
def test_damaged_data_file_is_refused_before_measuring(flag, old, new, message, tmp_path, capsys):
    path = tmp_path / "gpu.csv"
    data_file.update(path, [made_up_run("first", made_up_record("tables", "a", 200))])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SystemExit):
        main([flag, str(path), "--match", "no such case"])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted(DOCS.glob("speed/*.csv")), ids=lambda path: path.name)
def test_manuals_data_file_holds_cases_of_the_benchmark_and_gives_a_summary(path, capsys):
    saved = results.merge(data_file.read(path))
    ops = [*results.OPS, results.PROGRAM]
    entries = sections.select(results.SECTIONS, ops, "", True, saved.seed, saved.cuts)
    known = {(entry.section, entry.case.op, entry.case.label) for entry in entries}
    assert {(each.section, each.op, each.label) for each in saved.records} <= known
    assert main(["--load", str(path), "--summary"]) == 0
    printed = capsys.readouterr().out
    assert "## Targets" in printed
    assert saved.records[0].label not in printed


def test_chart_shows_each_whole_program_and_needs_one(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    saved, chart = tmp_path / "run.json", tmp_path / "chart.svg"
    times = {"default": 1234, results.PLAIN_JAX: 5678}
    program = made_up_record("programs", "a step: u8[3], u8[4]", 1, results.PROGRAM, times=times)
    made_up_run("first", program).save(saved)
    assert main(["--load", str(saved), "--chart", str(chart)]) == 0
    assert all(f">{text}<" in chart.read_text() for text in ("a step", "1,234", "5,678", "u8[3]"))
    made_up_run("first", made_up_record("tables", "a", 200)).save(saved)
    with pytest.raises(SystemExit):
        main(["--load", str(saved), "--chart", str(chart)])
    assert "needs the section `programs`" in capsys.readouterr().err


def test_once_runs_the_chosen_case_and_prints_its_plan(capsys):
    assert main(["--once", "--sections", "small", "--ops", "repeat_interleave_grad"]) == 0
    assert "op=repeat_interleave_grad" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--match", "no such case"], "no case fits"),
        (["--load", __file__], "is not a file that --json wrote"),
        (["--chart", "chart.gif"], "must end in .svg or .png"),
        (["--json", "no/such/folder.json"], "cannot write"),
        (["--csv", "no/such/folder.csv"], "cannot write"),
        (["--csv", "figures.txt"], "must end in .csv"),
        (["--json", "figures.csv"], "use --csv"),
        (["--load", "no such file.csv"], "is not a file that --csv wrote"),
        (["--cuts", "-1"], "must be 0 or more"),
    ],
)
def test_bad_option_is_refused_before_measuring(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err
