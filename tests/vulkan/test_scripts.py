"""scripts/gpu-check on lavapipe."""

import json
from pathlib import Path

import pytest

from harness import ROOT, TINY, output_of
from lavapipe import lavapipe

pytestmark = pytest.mark.tier("full")


def test_the_bundle_checks_vulkan_and_reports_no_speed_from_a_software_driver():
    output_of(ROOT / "scripts/bundle", "--built", "rt.tar.gz")
    output_of("tar", "-xf", "rt.tar.gz")
    options = ["--backend", "vulkan", "--model", TINY, "--batches", 2]
    options += ["--proteins", "tests/data/protein-tiny/t5"]
    output_of("rt-check/scripts/gpu-check", *options, env=lavapipe())
    report = json.loads(Path("gpu-check/report.json").read_text())
    assert (report["passed"], report["real_device"], report["benchmarks"]) == (True, False, [])
    jobs = ["", "_training", "_embedding", "_variants", "_folding"]
    assert [each["name"] for each in report["parts"]] == [f"vulkan{each}" for each in jobs]
    passed = {each["name"] for each in report["checks"] if each["result"] == "passed"}
    assert {"vulkan.ops", "vulkan.goldens.cfdna", "vulkan.reads"} <= passed
    assert {"vulkan.goldens.protein", "vulkan.embed.t5", "vulkan.generate.depth_0"} <= passed
    assert {"vulkan.fold.structure", "vulkan.profile", "vulkan.score"} <= passed
    assert {"vulkan.step.cfdna.bf16", "vulkan.profile.train.vae", "vulkan.train.cfdna"} <= passed
