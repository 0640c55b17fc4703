"""The rule of rt bench compare, on reports and builds that are made up. No clock is read."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, ROOT, TINY, refuse, run
from reports import save_report

pytestmark = pytest.mark.tier("quick")

STATUSES = {"passed": 0, "slower": 1, "unclear": 3}
STEADY = np.array([1, 1.004, 0.997, 1.002, 0.995])


def compare(*arguments):
    done = run("bench", "compare", *arguments, "--json")
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.returncode == STATUSES[found["verdict"]]
    return found


def timed(path, seconds, **fields):
    return save_report(path, sample_records_per_second=list(1 / np.asarray(seconds)), **fields)


def build(name, seconds):
    """The fastest runs of its turns take these times. It notes its arguments in `turns`."""
    folder = Path(name, "bin")
    folder.mkdir(parents=True, exist_ok=True)
    rates = " ".join(f"{1 / each:.9g}" for each in seconds)
    report = '{"schema_version": "1.0.0", "generated_by": "rt bench", '
    report += '"sample_records_per_second": [0.01, %s, 0.02]}'
    Path(name, "count").write_text("0\n")
    (folder / "rt").write_text(
        f'#!/bin/sh\necho "{name} $*" >>turns\n'
        f"read n <{name}/count\necho $((n + 1)) >{name}/count\n"
        f"set -- {rates}\nshift $n\nprintf '{report}' $1\n"
    )
    (folder / "rt").chmod(0o755)
    return name


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [
        (STEADY, "passed"),
        (0.5 * STEADY, "passed"),
        (1.03 * STEADY, "passed"),
        (1.047 * STEADY, "unclear"),
        (1.06 * STEADY, "slower"),
        ([0.9, 1.0, 1.1, 1.2, 1.3], "unclear"),
        ([0.8, 0.9, 1.0, 1.1, 1.2], "unclear"),
        ([2, 2], "unclear"),
        ([*STEADY, *STEADY, 50], "passed"),
    ],
)
def test_a_slowdown_must_pass_both_the_threshold_and_the_noise(seconds, verdict):
    job = [timed("a.json", STEADY), timed("b.json", seconds)]
    assert compare(*job)["verdict"] == verdict
    assert f"verdict   {verdict}: " in run("bench", "compare", *job).stdout


def test_the_threshold_can_be_set():
    job = [timed("a.json", STEADY), timed("b.json", 1.1 * STEADY)]
    assert compare(*job, "--threshold", 15)["verdict"] == "passed"


def test_the_intervals_are_those_of_the_tables():
    """At 5% on two sides, the critical U is 2 for 5 and 5, and the critical T is 5 for 9 pairs."""
    old, new = np.exp(np.random.default_rng(0).normal(0, 0.1, (2, 9)))

    def ends(found):
        return [found[f"{each}_percent"] / 100 + 1 for each in ("least", "slowdown", "most")]

    ratios = np.sort(np.outer(new[:5], 1 / old[:5]), axis=None)
    found = compare(timed("a.json", old[:5]), timed("b.json", new[:5]))
    assert ends(found) == pytest.approx(ratios[[2, 12, -3]])
    means = np.sort(np.sqrt(np.outer(new / old, new / old))[np.triu_indices(9)])
    found = compare(build("a", old), build("b", new), "--rounds", 9)
    assert ends(found) == pytest.approx(means[[5, 22, -6]])


def test_a_machine_that_slowed_between_two_reports_is_not_taken_for_the_code():
    def verdict(flops, memory, weight_bytes):
        work = {"flops": 100, "weight_bytes": weight_bytes, "cache_bytes": 0}
        old, new = (
            {"ceiling_flops_per_second": a, "ceiling_bytes_per_second": b}
            for a, b in ((100, 10), (flops, memory))
        )
        return compare(
            timed("a.json", STEADY, measurements=old, **work),
            timed("b.json", 1.1 * STEADY, measurements=new, **work),
        )["verdict"]

    assert (verdict(90, 10, 1), verdict(100, 9, 1)) == ("unclear", "slower")
    assert (verdict(90, 10, 100), verdict(100, 9, 100)) == ("slower", "unclear")


@pytest.mark.parametrize(("factor", "verdict"), [(1, "passed"), (1.1, "slower")])
def test_pairs_see_through_a_drift_of_a_fifth_and_stop_when_the_answer_is_sure(factor, verdict):
    noise = np.random.default_rng(1).normal(1, 0.01, (2, 60))
    drift = 1 + 0.2 * np.sin(np.arange(60) / 3)
    found = compare(build("a", drift * noise[0]), build("b", factor * drift * noise[1]))
    assert (found["verdict"], found["new"]["samples"]) == (verdict, 16)
    assert "".join(line[0] for line in Path("turns").read_text().splitlines()) == "abba" * 8


def test_noisy_builds_take_every_round_and_get_no_answer():
    noise = np.exp(np.random.default_rng(2).normal(0, 0.4, 20))
    found = compare(
        build("a", [1] * 20), build("b", np.r_[noise[:10], 1 / noise[:10]]), "--rounds", 20
    )
    assert (found["verdict"], found["old"]["samples"]) == ("unclear", 20)


def test_a_build_gets_the_job_as_it_was_typed():
    job = ["--threads", 1, "bench", "compare", "--rounds=6", build("a", [1] * 6)]
    job += [build("b", [1] * 6) + "/bin/rt", "embed", "a", "--threshold", 9, "--batch", 7]
    assert run(*job, backend=None).returncode == 0
    assert Path("turns").read_text().splitlines()[1] == (
        "b bench embed --output=- --quiet --timing-only --runs 3 --warmup-runs 1"
        " --threads 1 a --batch 7"
    )
    refuse(2, "-o: bench compare writes no file", *job, "-o", "verdict.json")


def test_every_turn_has_a_fixed_threshold_for_mapping_memory():
    for name in "old", "new":
        program = Path(build(name, [1] * 6), "bin/rt")
        program.write_text(program.read_text() + 'echo "$MALLOC_MMAP_THRESHOLD_" >>thresholds\n')
    compare("old", "new", "--rounds", 6)
    assert Path("thresholds").read_text().split() == ["131072"] * 12


def test_models_that_were_not_hashed_are_told_apart_by_their_size():
    old, new = ({"model": {"sha256": None, "size_bytes": size}} for size in (1, 2))
    job = [timed("a.json", STEADY, inputs=old), timed("b.json", STEADY, inputs=new)]
    refuse(2, "their 'model' differs", "bench", "compare", *job)


def test_a_real_build_is_run_and_its_failure_is_told():
    job = [BUILD, BUILD / "bin/rt", "logits", "--model", TINY, "--rounds", 6, "--tokens"]
    found = compare(*job, 1)
    assert (found["unit"], found["new"]["samples"]) == ("rows", 6)
    refuse(2, "bin/rt failed with status 2: --tokens: item 1", "bench", "compare", *job, 999)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"task": "embed"}, "timed different jobs: their 'task' differs"),
        ({"inputs": {"input": {"sha256": "2"}}}, "their 'input' differs"),
        ({"inputs": {}}, "their 'input' differs"),
        ({"schema_version": "2.0.0"}, "this rt reads only 1"),
        ({"generated_by": "tools.release.efficiency_report"}, "b.json: not a report of rt bench"),
        ({"sample_records_per_second": []}, "each a rate above 0"),
        ({"sample_records_per_second": [1, "2"]}, "each a rate above 0"),
    ],
)
def test_reports_that_cannot_be_compared_are_refused(fields, words):
    same = {"task": "score", "inputs": {"input": {"sha256": "1"}}, "sample_records_per_second": [1]}
    job = [save_report("a.json", **same), save_report("b.json", **same | fields)]
    refuse(2, words, "bench", "compare", *job)


def test_other_settings_get_a_warning_and_bad_usage_an_error():
    old, new = timed("a.json", STEADY, precision="bf16"), timed("b.json", STEADY, precision="int8")
    assert "differ in their 'precision'" in run("bench", "compare", old, new).stderr
    refuse(2, "needs two reports or two builds", "bench", "compare", old)
    refuse(2, "a is a build of rt, but a.json is not", "bench", "compare", old, build("a", [1]))
    refuse(2, "a task goes with two builds", "bench", "compare", old, new, "embed")
    Path(new).write_text('{"schema_version": ')
    refuse(2, "b.json:2: not a report of rt bench", "bench", "compare", old, new)


def test_the_trials_can_still_plant_their_slowdown():
    script = (ROOT / "bench/compare_trials.py").read_text()
    kernel, call = re.findall(r'^(?:KERNEL|CALL) = "(.*)"$', script, re.MULTILINE)
    assert (ROOT / kernel).read_text().count(call) == 1
