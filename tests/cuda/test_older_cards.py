"""Cards before Ampere, such as the T4."""

import json
from pathlib import Path

import pytest

from gpu import DEMO, FAULT, machine, plant, run_built, traced, values
from harness import ROOT, TINY, conform, exhaustive, refuse, succeed
from proteins import ESM2, SHORT, numbers_of, write

T4 = {"architecture": 75}
JOB = ["generate", "--model", DEMO, "-n", 2, "--length", 7, "--seed", 1]


@pytest.mark.parametrize("conf", [None, "mixed", "t4"])
def test_generation_needs_no_setting_and_runs_the_tuned_kernels(conf):
    chosen = ["--conf", ROOT / f"conf/{conf}.ini"] if conf else []
    done, events = traced(*chosen, *JOB, "--speculate", 0, self_test=True, **T4)
    assert done.stdout == succeed(*JOB, "--precision", "f32").stdout
    assert "warning" not in done.stderr
    assert "decode_f32_32_1" in values(events, "kernel")
    assert "matmul" not in set().union(*values(events, "graph"))


def test_embedding_needs_no_setting():
    job = ["embed", "--model", ESM2, write({"a": SHORT})]
    done, _ = traced(*job, self_test=True, **T4)
    expected = numbers_of(succeed(*job, "--precision", "f32").stdout)
    assert numbers_of(done.stdout) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_precision_that_the_card_lacks_is_refused_with_the_one_that_it_has(precision):
    job = [*JOB, "--model", TINY, "--precision", precision]
    refuse(2, f"has no {precision}; it has f32", *job, backend="cuda", env=machine(**T4))
    listing = json.loads(succeed("plugins", "--json", env=machine(**T4)).stdout)
    (cuda,) = [plugin for plugin in listing["plugins"] if plugin["name"] == "cuda"]
    assert cuda["devices"][0]["precisions"] == ["f32"]


def flash(size=32, **settings):
    done = run_built("cuda/workloads", "flash", 1, size, 20, 0, **settings)
    return done, Path("trace").read_text()


def test_a_candidate_whose_kernel_needs_ampere_gives_way_to_the_next():
    done, trace = flash(**T4)
    assert (done.returncode, done.stderr) == (0, "")
    assert ("attend_packed" in trace, "flash_32" in trace) == (True, False)


def test_so_does_one_that_needs_more_shared_memory_than_the_card_has():
    """Heads of 64 take 48 kB, and heads of 128 take 80."""
    for size, fits in (64, True), (128, False):
        done, trace = flash(size, shared_bytes=64 << 10)
        assert (done.returncode, f"flash_{size}" in trace) == (0, fits)


def test_a_kernel_that_needs_ampere_and_does_not_say_so_stops_the_harness():
    right = "AMPERE_KERNEL(flash_##size,"
    done, _ = flash(kernels=plant("flash.cuh", right, right.removeprefix("AMPERE_")), **T4)
    assert done.returncode == FAULT
    assert "needs Ampere, and this is sm_75" in done.stderr


def test_the_probe_of_ampere_s_instructions_says_that_it_is_skipped():
    assert run_built("cuda/probe", "wrappers", **T4).returncode == 77


@exhaustive
def test_every_op_passes():
    assert conform("cuda", env=machine(**T4)) == []
