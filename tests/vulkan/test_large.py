"""The published size and each subgroup size on lavapipe, and matrices on a newer one."""

import subprocess
from pathlib import Path

import pytest

from harness import (
    BOUNDS,
    GOLDENS,
    ROOT,
    TINY,
    conform,
    golden_error,
    logits,
    relative_error,
    succeed,
)
from lavapipe import devices, dispatches_a_layer, lavapipe, shader_bytes, shimmed, was_compiled
from reports import ONCE
from training import ONE_STEP, fragments, gradients, train, worst_error, write_reads

pytestmark = pytest.mark.tier("full")

NEWER = ROOT / "build/mesa"
MATRICES = ["--set", "vulkan.kernels=matrices"]
FULL_SIZE = ([18, 35, 52, 4, *[0, 3, 1, 2, 2] * 4], "--model", "random:cfdna")


@pytest.mark.parametrize("precision", BOUNDS)
def test_the_full_size_model_s_logits_are_the_processor_s(precision):
    found = logits(*FULL_SIZE, "--backend", "vulkan", "--precision", precision, env=lavapipe())
    error = relative_error(found, logits(*FULL_SIZE))
    print(error)
    assert error < BOUNDS[precision]


@pytest.mark.parametrize("subgroup", [4, 8, 16])
def test_the_suite_passes_at_each_subgroup_size(subgroup):
    environment = lavapipe(subgroup)
    facts = subprocess.run(
        "vulkaninfo", env=environment, capture_output=True, text=True, check=True
    )
    assert f"subgroupSize={subgroup}\n" in facts.stdout.replace(" ", "")
    assert conform("vulkan", env=environment) == []


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    if not (NEWER / "bin/glslc").exists():
        pytest.skip("scripts/test --full gets a newer Mesa and glslc only if micromamba is there")
    folder = tmp_path_factory.mktemp("build")
    options = ["-DRT_CUDA=OFF", "-DRT_WERROR=ON", f"-DRT_GLSLC={NEWER}/bin/glslc"]
    subprocess.run(["cmake", "-GNinja", "-S", ROOT, "-B", folder, *options], check=True)
    subprocess.run(["ninja", "-C", folder, "rt-vulkan"], check=True)
    return folder / "lib/rt/plugins/vulkan.so"


@pytest.mark.parametrize("subgroup", [4, 8, 16])
def test_the_newer_mesa_passes_with_matrices_at_the_one_size_where_they_work(plugin, subgroup):
    environment = lavapipe(subgroup, NEWER)
    assert ("matrices" in devices(environment, "--plugin", plugin)[0]["detail"]) == (subgroup == 8)
    assert conform(plugin, env=environment) == []


def test_the_model_holds_on_cooperative_matrices(plugin):
    options = ["--plugin", plugin, "--backend", "vulkan", "--precision", "bf16", *MATRICES]
    environment = lavapipe(prefix=NEWER)
    assert max(len(case["tokens"]) for case in GOLDENS) > 16
    for case in GOLDENS:
        assert golden_error(case, *options, env=environment) < BOUNDS["bf16"]
    found = logits(*FULL_SIZE, *options, env=environment)
    assert relative_error(found, logits(*FULL_SIZE)) < BOUNDS["bf16"]
    job = ["bench", "generate", "--json", "--model", ROOT / "tests/data/cfdna-tiny", "--length", 3]
    assert '"expansions": 0' in succeed(*job, *ONCE, *options, env=environment).stdout


def test_a_decoder_layer_takes_no_more_dispatches_on_matrices(plugin):
    build = plugin.parents[3]
    options = ["--plugin", plugin, *MATRICES]
    assert dispatches_a_layer(*options, build=build, prefix=NEWER, features=1) == 7
    assert was_compiled("linear_matrix", build)


@pytest.mark.parametrize("idle", [None, "linear_matrix", "attention_matrix"])
def test_a_training_step_holds_on_matrices_and_without_one_that_fails(plugin, idle):
    """It has tokens enough for the weights' gradients to be split along their depth."""
    build = plugin.parents[3]
    job = [*ONE_STEP, "--data", write_reads(fragments(80), "many.fastq"), "--batch", 80]
    right = train("cfdna", "right", *job)
    environment = shimmed(
        NEWER, features=1, devices="d", trace="trace", idle=idle and shader_bytes(idle, build)
    )
    job += ["--precision", "bf16", "--plugin", plugin, *MATRICES]
    done = train("cfdna", "found", *job, backend="vulkan", env=environment)
    assert done.stdout == right.stdout
    assert done.stderr.count("failed their self-test") == (idle is not None)
    for name in "linear_matrix", "linear_merge", "attention_matrix":
        assert was_compiled(name, build)
    assert worst_error(gradients("found"), gradients("right")) < 3e-2


def test_the_stored_timing_decides_whether_matrices_are_used(plugin):
    job = ["generate", "--model", TINY, "-n", 20, "--length", 2, "--precision", "bf16"]
    job += ["--plugin", plugin, "--set", "vulkan.pipeline_cache=timings"]
    environment = shimmed(NEWER, features=1, trace="trace")
    succeed(*job, backend="vulkan", env=environment)
    (file,) = Path("timings").glob("*.tsv")
    assert "s without" in file.read_text()
    for choice in "on", "off":
        file.write_text(f"{file.read_text()}matrix units\t{choice}\n")
        succeed(*job, backend="vulkan", env=environment)
        assert was_compiled("linear_matrix", plugin.parents[3]) == (choice == "on")
