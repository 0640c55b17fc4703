"""--profile and its files. Most use the test backend 'steady', whose times are made up."""

import itertools
import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest

import jobs
from backends import options_for
from gpu import machine, read_trace, values
from harness import BUILD, TINY, refuse, run, small_disk, succeed, usually
from lavapipe import shimmed
from training import job_for

STEADY = ["--plugin-path", BUILD / "tests/timed", "--backend", "steady", "--threads", 1]
FLOPS_PER_SECOND, BYTES_PER_SECOND = {"f32": 1e9, "bf16": 2e9}, 1e8
CATEGORIES = ["matrix_products", "attention", "elementwise", "copies", "host"]
COUNTS = ["calls", "flops", "weight_bytes", "cache_bytes", "activation_bytes"]
JSON, TRACE = ["--profile-json", "p.json"], ["--profile-trace", "t.json"]
OLD_TRACE = '{"traceEvents":[]}'
READS = ["generate", "--model", TINY, "--seed", 1, "--speculate", 0, "-n", 2, "--length", 3]
JOBS = {
    "reads": lambda: [*jobs.reads(5), "--speculate", 2],
    "read scores": jobs.read_scores,
    "proteins": jobs.proteins,
    "mutants": jobs.every_mutant,
    "dna": jobs.dna,
    "continuations": jobs.continuations,
    "calls": jobs.calls,
    "surprises": jobs.surprises,
    "formulas": jobs.formulas,
    "rnas": lambda: [*jobs.rnas(), "--format", "tsv"],
    "structures": jobs.structures,
}


def read(name):
    return json.loads(Path(name).read_text())


def profile_of(*job, **options):
    succeed(*job, *JSON, **options)
    return read("p.json")


def ops_of(profile):
    return {op["op"]: op for category in profile["categories"] for op in category["ops"]}


def slices(track):
    events = read("t.json")["traceEvents"]
    return [event for event in events if event["ph"] == "X" and event["tid"] == track]


def steps():
    return slices(2)


def flops_by_category():
    sums = Counter()
    for step in steps():
        sums[step["cat"]] += step["args"]["flops"]
    return [sums["matrix_products"], sums["attention"]]


@pytest.mark.parametrize("name", usually(["reads", "proteins"], JOBS))
def test_results_are_the_same_bytes_and_every_sum_is_of_its_parts(name):
    job = [*JOBS[name](), *STEADY]
    done = succeed(*job, "--profile", "--quiet", *JSON, *TRACE)
    assert done.stdout == succeed(*job).stdout != ""
    profile = read("p.json")
    assert (profile["format"], profile["format_version"], profile["finished"]) == (
        "rt-profile",
        1,
        True,
    )
    assert [category["category"] for category in profile["categories"]] == CATEGORIES
    wholes = [(profile["sum"], profile["categories"])]
    wholes += [(category, category["ops"]) for category in profile["categories"]]
    wholes += [(op, op["shapes"]) for op in ops_of(profile).values() if op["shapes"]]
    for (whole, parts), key in itertools.product(wholes, [*COUNTS, "seconds", "lost_seconds"]):
        assert whole[key] == pytest.approx(sum(part[key] for part in parts))
    rows = {line[:38].strip(): line[38:].split() for line in done.stderr.splitlines()}
    for key, op in ops_of(profile).items():
        assert float(rows[key][0]) == pytest.approx(op["seconds"], abs=1e-3)
    traced = Counter(step["name"] for step in steps())
    assert traced == {key: op["calls"] for key, op in ops_of(profile).items() if op["shapes"]}


@pytest.mark.tier("full")
def test_training_gives_the_same_weights_and_counts_its_gradients():
    job = [*job_for("supercon"), "--steps", 2, *STEADY]
    succeed(*job, "-o", "plain")
    ops = ops_of(profile_of(*job, "-o", "profiled"))
    weights = [Path(folder, "model.safetensors").read_bytes() for folder in ("plain", "profiled")]
    assert weights[0] == weights[1]
    assert min(ops[name]["flops"] for name in ("attention_gradient", "adamw")) > 0


def test_the_counts_agree_with_each_tasks_own():
    profile = profile_of(*READS[:-1], 20, "--precision", "f32", *STEADY)
    ops, needed = ops_of(profile), profile["needed"]
    assert ops["cached_attention"]["cache_bytes"] == needed["cache_bytes"]
    # The task leaves out the conditioning.
    for key in "flops", "weight_bytes":
        assert ops["linear"][key] == pytest.approx(needed[key], rel=0.02)
    for job in jobs.proteins, jobs.dna:
        profile = profile_of(*job(), *STEADY)
        done = sum(category["flops"] for category in profile["categories"][:2])
        assert done == pytest.approx(profile["needed"]["flops"], rel=0.1)


def test_each_call_is_held_to_the_ceiling_that_binds_it():
    profile = profile_of(*jobs.reads(60), "--batch", 60, "--speculate", 0, *STEADY, *TRACE)
    assert profile["ceilings"] == {
        "flops_per_second": FLOPS_PER_SECOND,
        "bytes_per_second": BYTES_PER_SECOND,
    }
    shape = next(s for s in ops_of(profile)["linear"]["shapes"] if s["shape"] == "128->384")
    calls = [step["args"] for step in steps() if step["args"]["shape"] == "128->384"]
    limits = [(c["flops"] / FLOPS_PER_SECOND["bf16"], c["bytes"] / BYTES_PER_SECOND) for c in calls]
    assert {arithmetic > memory for arithmetic, memory in limits} == {False, True}
    assert shape["ceiling_seconds"] == pytest.approx(sum(map(max, limits)), rel=0.02)
    assert shape["lost_seconds"] == pytest.approx(len(calls) - shape["ceiling_seconds"])


def test_a_wrong_clock_in_a_backend_shows_in_the_sum():
    profile = profile_of(*READS, *STEADY, *TRACE)
    own = sum(op["seconds"] for op in ops_of(profile).values() if not op["shapes"])
    assert profile["sum"]["seconds"] == pytest.approx(own + len(steps()))
    assert profile["wall_seconds"] == pytest.approx(own + profile["waited_seconds"])


def check_tracks():
    """Perfetto drops a slice that overlaps another without nesting in it."""
    for track in 1, 2:
        spans = [(event["ts"], event["ts"] + event["dur"]) for event in slices(track)]
        times = list(itertools.chain(*spans))
        assert times == sorted(times) != []


def test_the_hosts_track_has_no_gap_and_holds_every_step_in_a_wait():
    done = succeed(*READS, *TRACE, "--threads", 2, "--quiet")
    assert done.stderr == ""
    check_tracks()
    host = slices(1)
    assert [event["ts"] for event in host] == [0, *(e["ts"] + e["dur"] for e in host[:-1])]
    waits = [event for event in host if event["name"] == "wait"]
    for step in steps():
        assert any(0 <= step["ts"] - w["ts"] <= w["dur"] - step["dur"] + 1 for w in waits)


@pytest.mark.parametrize(
    ("folder", "backend", "timing"),
    [("example", "example", "steps"), ("timed", "joining", "graphs")],
)
def test_a_backend_with_no_clock_is_timed_by_the_host(folder, backend, timing):
    job = [*READS, "--plugin-path", BUILD / "tests" / folder, "--backend", backend]
    done = succeed(*job, "--profile", *JSON, *TRACE)
    assert done.stdout == succeed(*job).stdout
    assert "The backend gives no times" in done.stderr
    check_tracks()
    profile = read("p.json")
    assert profile["timing"] == timing
    assert (profile["ceilings"], profile["sum"]["lost_seconds"]) == (None, None)
    op = ops_of(profile)["matmul" if timing == "steps" else "graph"]
    assert op["flops"] >= profile["needed"]["flops"] > 0
    assert ("linear" in ops_of(profile), op["seconds"] > 0) == (False, True)


def test_cuda_times_each_step_by_events_in_its_graph():
    options = options_for("cuda") | {"env": machine(devices=1, trace="trace")}
    job = [*READS, "--precision", "f32"]
    expected = succeed(*job, **options).stdout
    plain = read_trace()
    assert {"call": "cuEventRecordWithFlags"} not in plain
    assert succeed(*job, *TRACE, **options).stdout == expected
    assert values(read_trace(), "graph") == values(plain, "graph")
    check_tracks()
    # The harness gives a launch a millisecond.
    lengths = {(step["name"], step["dur"]) for step in steps()}
    assert {each for each in lengths if "norm" in each[0]} == {("norm", 1e3)}
    assert ("gather+gather+binary", 1e3) in lengths
    assert ("linear", 1e3) in lengths
    found = flops_by_category()
    succeed(*job, *TRACE)
    assert found[1] == flops_by_category()[1]
    assert found[0] >= flops_by_category()[0]


@pytest.mark.parametrize("function", ["cuEventRecordWithFlags", "cuEventElapsedTime_v2"])
@pytest.mark.tier("full")
def test_a_driver_that_fails_to_time_ends_the_job_cleanly(function):
    options = options_for("cuda") | {"env": machine(devices=1, fail=function, fail_at=3)}
    done = run(*READS, *TRACE, **options)
    assert (done.returncode, "the GPU failed in cuEvent" in done.stderr) == (1, True)


@pytest.mark.parametrize("bits", usually([36], [None, 0, 36, 64]))
def test_vulkan_times_each_step_by_timestamps_if_it_has_them(bits):
    options = options_for("vulkan")
    options["env"] = options["env"] if bits is None else shimmed(timestamp_bits=bits)
    job = [*READS, "--precision", "f32", "--set", "vulkan.kernels=plain"]
    assert succeed(*job, *TRACE, **options).stdout == succeed(*job).stdout
    check_tracks()
    if bits:
        assert [step["dur"] for step in steps()] == pytest.approx([250] * len(steps()), abs=0.2)
    assert ("launch" in {event["name"] for event in slices(1)}) == (bits != 0)
    found = flops_by_category()
    succeed(*job, *TRACE)
    assert found[1] == flops_by_category()[1]


def test_each_lane_has_a_profile_of_its_own():
    several = ["--plugin-path", BUILD / "tests/several", "--backend", "several", "--device", "all"]
    done = succeed(*jobs.reads(), *several, "--profile", *JSON)
    assert done.stdout == succeed(*jobs.reads()).stdout
    assert sorted(os.listdir()) == [f"p.lane{lane}.json" for lane in range(3)]
    for lane in range(3):
        assert read(f"p.lane{lane}.json")["device"].startswith(f"Card {lane + 1}")
        assert f"Lane {lane} of 3\nProfile of generate on several: Card {lane + 1}" in done.stderr


def test_a_job_that_is_stopped_still_gives_its_profile():
    job = [*jobs.reads(10**9), "-o", "a.fq", *STEADY, "--profile", *JSON]
    told = jobs.interrupt(job, 20, signal.SIGINT, plugin=BUILD / "tests/timed/steady.so")
    assert "The task did not finish." in told
    profile = read("p.json")
    assert (profile["finished"], profile["ceilings"]) == (False, None)
    assert ops_of(profile)["linear"]["flops"] > 0


def test_a_profile_does_not_replace_an_output_whose_name_the_job_derived():
    done = run(*jobs.proteins(3), "-o", "a.npy", "--profile-trace", "a.ids.txt")
    assert (done.returncode, "a.ids.txt is no profile" in done.stderr) == (2, True)
    assert len(Path("a.ids.txt").read_text().splitlines()) == 3


def test_a_file_that_cannot_be_used_is_refused_before_any_work():
    job = jobs.proteins(3)
    Path("folder").mkdir()
    Path("link").symlink_to("in.fasta")
    refuse(2, "no/p.json: cannot write the profile: No such", *job, "--profile-json", "no/p.json")
    refuse(2, "folder: cannot write the profile: Is a dir", *job, "--profile-trace", "folder")
    refuse(2, "link is also given for input", *job, "--profile-json", "link")
    refuse(2, "./a.tsv is also given for -o", *job, "-o", "a.tsv", "--profile-trace", "./a.tsv")
    refuse(2, "also given for --profile-json", *job, *JSON, "--profile-trace", "p.json")
    Path("my.ini").write_text("[runtime]\n")
    refuse(2, "my.ini is no profile", *job, "--conf", "my.ini", "--profile-trace", "my.ini")
    refuse(2, "for provenance files", *job, "-o", "a.tsv", "--profile-json", "a.tsv.rt.json")
    refuse(2, "name a file, or /dev/stdout", *job, "--profile-trace", "-")
    refuse(2, "there is no layer 9", *job, "--layers", 9, "--profile", *JSON)


def test_a_trace_that_does_not_fit_leaves_the_old_one_and_the_results():
    Path("t.json").write_text(OLD_TRACE)
    done = run(*READS, *TRACE, **small_disk(4096))
    assert (done.returncode, done.stdout) == (1, succeed(*READS).stdout)
    assert "t.json: cannot write the profile: File too large" in done.stderr
    assert (os.listdir(), Path("t.json").read_text()) == (["t.json"], OLD_TRACE)


def test_a_profile_replaces_an_earlier_one():
    for _ in range(2):
        succeed(*READS, *STEADY, *JSON, *TRACE)
    assert sorted(os.listdir()) == ["p.json", "t.json"]


def test_a_pipe_or_a_link_is_written_through():
    Path("t.json").write_text(OLD_TRACE)
    Path("link").symlink_to("t.json")
    files = ["--profile-json", "/dev/stdout", "--profile-trace", "link"]
    assert json.loads(succeed(*READS, "-o", "a.fq", *STEADY, *files).stdout)["task"] == "generate"
    assert Path("link").is_symlink()
    assert steps()


def test_another_command_says_that_it_has_no_profile():
    assert "--profile is for a model's tasks" in succeed("plugins", "--profile").stderr
