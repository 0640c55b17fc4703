"""Choosing a device, and devices that fail."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from estimates import write_table
from harness import ROOT, SANITIZED, TINY, command, refuse, run, succeed
from lavapipe import devices, lavapipe, read_trace, shader_bytes, shimmed
from models import write_model

pytestmark = pytest.mark.tier(sanitized="full")

JOB = ["generate", "--model", TINY, "-n", 20, "--length", 2, "--seed", 1, "--precision", "f32"]
QUICK = [*JOB, "-n", 1, "--set", "vulkan.kernels=plain"]
MIXED = ["--conf", ROOT / "conf/mixed.ini"]
TIMEOUT, OUT_OF_MEMORY, DEVICE_LOST = 2, -2, -4


def test_discrete_gpus_come_first_and_one_that_is_too_old_is_left_out():
    found = devices(shimmed(devices="siod"))
    assert [each["name"] for each in found] == ["Card d", "Card i", "Card s"]
    assert found[0]["detail"] == "discrete, Vulkan 1.1"


@pytest.mark.parametrize(
    ("device", "name"), [("0", "Card d"), ("1", "Card i"), ("ARD I", "Card i")]
)
def test_a_device_is_chosen_by_number_or_by_name(device, name):
    done = succeed(*MIXED, *QUICK, "--device", device, backend=None, env=shimmed(devices="sid"))
    assert f"chose backend vulkan ({name})" in done.stderr


@pytest.mark.parametrize("backends", [MIXED, ["--backend", "auto"]])
def test_a_software_device_never_wins_over_the_processor(backends):
    assert "chose backend cpu" in succeed(*backends, *JOB, backend=None, env=lavapipe()).stderr


@pytest.mark.tier(sanitized="never", reason="the sanitizer has memory of its own")
def test_an_estimate_of_memory_counts_a_driver_that_was_tried_in_vain():
    job = [*JOB, "--backend", "auto"]
    text = succeed("estimate", *job, *write_table(), "--json", env=lavapipe()).stdout
    timed = ["/usr/bin/time", "-f%M", "-opeak", *map(str, command(*job))]
    subprocess.run(timed, env=os.environ | lavapipe(), capture_output=True, check=True)
    found = json.loads(text)["devices"][0]["estimated"]["peak_memory_bytes"]
    assert found == pytest.approx(1024 * int(Path("peak").read_text()), rel=0.2)


@pytest.mark.parametrize(
    ("settings", "device", "words"),
    [
        (None, "0", "this machine has no Vulkan driver"),
        ("", "0", "Vulkan finds no device"),
        ("o", "0", "Card o lacks Vulkan 1.1"),
        ("di", "2", "there is no device 2; Vulkan finds 2"),
        ("di", "Radeon", "no device has 'Radeon' in its name; there is Card d, Card i"),
    ],
)
def test_a_machine_that_will_not_do_gets_plain_words(settings, device, words):
    environment = os.environ if settings is None else shimmed(devices=settings)
    job = ["--conf", ROOT / "conf/vulkan.ini", *JOB, "--device", device]
    for expected in words, "--backend cpu":
        refuse(1, expected, *job, backend=None, env=environment)


@pytest.mark.parametrize(
    ("shader", "part"),
    [
        pytest.param("linear_tiled", "tiled linear", marks=pytest.mark.tier("full")),
        pytest.param("linear_few", "tiled linear", marks=pytest.mark.tier("full")),
        ("decode", "decode attention"),
        ("decode_subgroup", "subgroup decode attention"),
    ],
)
def test_a_shader_that_fails_its_self_test_is_named_and_replaced(shader, part):
    job = [*JOB, "--model", write_model(num_heads=4), "-n", 2 if shader == "linear_few" else 20]
    environment = shimmed(idle=shader_bytes(shader), features=int(shader == "decode_subgroup"))
    done = succeed(*job, backend="vulkan", env=environment)
    assert done.stderr.count("\n") == 1
    assert f"the {part} shaders failed their self-test" in done.stderr
    assert done.stdout == succeed(*job).stdout


def test_with_no_self_test_the_tuned_shaders_run_unchecked():
    environment = shimmed(idle=shader_bytes("decode"))
    done = succeed(*JOB, backend="vulkan", self_test=False, env=environment)
    assert done.stderr == ""
    assert done.stdout != succeed(*JOB).stdout


@pytest.mark.parametrize(
    ("call", "result", "words"),
    [
        ("vkWaitForFences", DEVICE_LOST, "the GPU was lost"),
        ("vkQueueSubmit", DEVICE_LOST, "the GPU was lost"),
        ("vkWaitForFences", TIMEOUT, "the GPU has not answered for 60 seconds"),
    ],
)
def test_a_device_that_is_lost_or_hangs_in_mid_run_is_an_error(call, result, words):
    job = [*QUICK, "--length", 200, "--speculate", 0, "-o", "a.fastq"]
    environment = shimmed(fail=call, fail_at=120, result=result)
    # What a hung device holds is left to the end of the process.
    if SANITIZED and result == TIMEOUT:
        environment["ASAN_OPTIONS"] += ":detect_leaks=0"
    refuse(1, words, *job, backend="vulkan", env=environment)


def test_a_failure_of_any_call_is_one_message_and_leaks_nothing():
    """The validation layer would report an object that outlives the device."""
    job = [*QUICK, "--batch", 1, "--speculate", 1, "--set", "vulkan.submission_ms=1e6"]
    succeed(*job, backend="vulkan", env=shimmed(trace="trace"))
    calls = Counter(name for name, _ in read_trace() if name.startswith("vk"))
    assert len(calls) > 18
    for name in calls.keys() - {"vkWaitForFences"}:
        if name.startswith(("vkGet", "vkEnumerate")):
            continue
        for place in {1, (calls[name] + 1) // 2}:
            environment = shimmed(fail=name, fail_at=place, result=OUT_OF_MEMORY, trace="trace")
            done = run(*job, backend="vulkan", env=environment)
            # The probe of the device's speed takes a varying number of tries.
            if done.returncode == 0 and sum(each == name for each, _ in read_trace()) < place:
                continue
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), name


def test_a_loop_that_the_driver_would_cut_short_is_an_error():
    job = [*QUICK, "--model", write_model(max_seq_len=4096), "--length", 4000]
    done = run(*job, "--allow-short", "--temperature", 9, backend="vulkan", env=lavapipe())
    if done.returncode == 0:
        pytest.skip("this version of Mesa has no limit on loops")
    assert "this driver stops after 65535" in done.stderr


def test_a_loader_that_is_damaged_is_named():
    Path("libvulkan.so.1").write_text("not a library" * 20)
    environment = os.environ | {"LD_LIBRARY_PATH": str(Path.cwd())}
    refuse(1, "no Vulkan loader that loads (", *JOB, backend="vulkan", env=environment)
