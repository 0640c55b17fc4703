"""scripts/gpu-check, run on the harness from a bundle that has been moved."""

import json
import os
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from fragments import quick_model
from gpu import machine
from harness import BUILD, ROOT, SANITIZED, TINY, exhaustive, usually

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitized build is not for bundling")

# Some of each part's checks, which must pass on a stand-in
PARTS = {
    "headline": "headline.bf16 headline.int8 headline.batch_1 headline.int8.depth_0",
    "profiles": "profile.generate.int8.depth_3 profile.embed.bf16",
    "results": "wrappers ops goldens.cfdna goldens.protein reads speculation.3 full_size.int8",
    "depths": "generate.2.bf16.depth_7 generate.2.int8.depth_1 generate.2.speculate_auto",
    "encoders": "embed.t5 embed.t5.int8 variants.surprise variants.likelihood fold.structure",
    "sanitizers": "open",
}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a bundle")
    subprocess.run([ROOT / "scripts/bundle", "--built", folder / "rt.tar.gz"], check=True)
    assert (folder / "rt.tar.gz").stat().st_size <= 50e6
    subprocess.run(["tar", "-xf", "rt.tar.gz"], cwd=folder, check=True)
    return folder / "rt-check"


def words_for(bundle, *arguments):
    small = ["--model", TINY, "--batches", "2", "--proteins", "tests/data/protein-tiny/t5"]
    return [bundle / "scripts/gpu-check", *small, *arguments]


def read_report():
    report = json.loads(Path("gpu-check/report.json").read_text())
    return report, {each["name"].split(".", 1)[1]: each["result"] for each in report["checks"]}


def check(bundle, *arguments, **settings):
    done = subprocess.run(words_for(bundle, *arguments), env=machine(**settings), check=False)
    assert sorted(os.listdir("gpu-check")) == ["logs.tar.gz", "report.json"]
    return done.returncode, *read_report()


def archived():
    with tarfile.open("gpu-check/logs.tar.gz") as archive:
        return {Path(name).name for name in archive.getnames()}


@pytest.mark.parametrize("part", usually(["headline", "sanitizers"], PARTS))
def test_each_part_passes_and_reports_no_speed_from_the_harness(bundle, part):
    status, report, results = check(bundle, "--only", part)
    assert (status, report["passed"], report["real_device"]) == (0, True, False)
    assert [(each["name"], each["finished"]) for each in report["parts"]] == [(part, True)]
    assert {results[name] for name in PARTS[part].split()} == {"passed"}
    assert {f"{part}.{name}.log" for name in PARTS[part].split()} <= archived()
    assert report["benchmarks"] == []


def test_a_part_that_is_killed_keeps_what_it_had_measured_and_later_parts_add_to_it(bundle):
    """The harness passes for a card, and the peer is a script that gives a rate."""
    Path("python3").write_text('#!/bin/sh\n[ "$1" = -c ] || echo 12.5\n')
    Path("python3").chmod(0o755)
    environment = machine(name="Made-up card") | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    words = words_for(bundle, "--only", "headline", "--batches", "1", "--model", quick_model())
    with subprocess.Popen(words, env=environment, start_new_session=True) as running:
        while not Path("gpu-check/report.json").exists() or "kernels.int8" not in read_report()[1]:
            assert running.poll() is None
            time.sleep(0.02)
        os.killpg(running.pid, signal.SIGKILL)
    report, results = read_report()
    assert (report["passed"], report["parts"][0]["finished"]) == (False, False)
    assert (results["headline.bf16"], results["peer.headline"]) == ("passed", "passed")
    measured = report["benchmarks"][0]
    assert (measured["name"], measured["peer_records_per_second"]) == ("cuda.headline.bf16", 12.5)
    assert measured["records_per_second"] == pytest.approx(48 / measured["wall_seconds"], rel=1e-3)
    assert "headline.headline.bf16.log" in archived()

    status, later, _ = check(bundle, "--only", "sanitizers")
    assert (status, later["benchmarks"][0]) == (1, measured)
    assert [each["finished"] for each in later["parts"]] == [False, True]


@exhaustive
def test_a_kernel_that_is_refused_or_stops_the_card_fails_the_check_and_the_rest_goes_on(bundle):
    status, report, results = check(bundle, "--only", "headline", crash="cutlass.64x256")
    assert (status, report["passed"], results["headline.int8.depth_0"]) == (1, False, "failed")
    assert "cutlass.64x256 is left out" in report["checks"][-1]["note"]


def test_with_no_gpu_it_gives_the_reason(bundle):
    status, report, results = check(bundle, devices=0)
    assert (status, results) == (1, {"open": "failed"})
    assert "finds no GPU" in report["checks"][0]["note"]


def test_an_unknown_part_is_refused(bundle):
    done = subprocess.run(words_for(bundle, "--only", "headlines"), capture_output=True, text=True)
    assert (done.returncode, "there is no part 'headlines'" in done.stderr) == (2, True)


def test_it_brings_what_rt_opens_at_run_time(bundle):
    for built, brought in (
        ("lib/rt/plugins/vulkan.so", "libraries/libvulkan.so.1"),
        ("lib/rt/librt-cutlass.so", "build/lib/rt/librt-cutlass.so"),
    ):
        assert (bundle / brought).exists() == (BUILD / built).exists()


def test_a_node_with_an_older_c_library_gets_the_bundle_s_own(bundle):
    shutil.copytree(bundle, "copy", symlinks=True)
    Path("copy/glibc/VERSION").write_text("glibc 99.0")
    script = 'source scripts/checks/launcher.sh; "${launcher[@]}" "$@"'
    words = ["bash", "-c", script, "-", "build/bin/rt", "logits", "--backend", "cuda"]
    environment = machine() | {"LD_DEBUG": "libs"}
    done = subprocess.run(words, cwd="copy", env=environment, capture_output=True, check=True)
    assert b"calling init: %b/libc.so.6" % bytes(Path("copy/glibc").resolve()) in done.stderr
