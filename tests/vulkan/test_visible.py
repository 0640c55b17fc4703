"""A job sees only the cards that it was given. The expected ones follow each maker's manual."""

import pytest

from harness import TINY, refuse, succeed
from jobs import provenance
from lavapipe import devices, shimmed

pytestmark = pytest.mark.tier("quick")

CUDA, ROCR, HIP = (f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "ROCR", "HIP"))
ZE = "ZE_AFFINITY_MASK"
JOB = ["generate", "--model", TINY, "-n", 4, "--length", 2, "--seed", 1, "--precision", "f32"]


def node(cards, variables):
    """Each card is the shim's letter and its PCI bus, in the order of Vulkan's loader."""
    kinds, buses = ("".join(each) for each in zip(*cards.split(), strict=True))
    environment = shimmed(devices=kinds, buses=buses) | variables
    return {key: each for key, each in environment.items() if key != "VK_INSTANCE_LAYERS"}


@pytest.mark.parametrize(
    ("cards", "variables", "expected"),
    [
        ("d5 d3 d7 d1", {}, "d5 d3 d7 d1"),
        ("d5 d3 d7 d1", {CUDA: "2"}, "d5"),
        ("d5 d3 d7 d1", {CUDA: "3, 0,-1,1"}, "d7 d1"),
        ("d5 d3", {CUDA: "GPU-30313233-3435-3637-3839-3a3b3c3d3e3f,GPU-505"}, "d3 d5"),
        ("d5 d3", {CUDA: "GPU-,0"}, ""),
        ("o1 d2 d3", {CUDA: "1"}, ""),
        ("d1 i0 s9", {CUDA: ""}, ""),
        ("d1 a2 i0 s9", {CUDA: "0"}, "d1 s9"),
        ("a1 a2 a3", {CUDA: "1", ROCR: "1", ZE: "1"}, "a2"),
        ("a1 a2 a3", {ROCR: "1,2", HIP: "1"}, "a3"),
        ("a1 a2 a3", {ROCR: ""}, ""),
        ("a1 a2 a3", {CUDA: "2"}, "a3"),
        ("i1 i2 i3", {ZE: "1.0,1.1"}, "i2"),
        ("i1 i2 i3", {ZE: ""}, ""),
        ("a1 a2 a1 a2", {}, "a1 a2"),
        ("a1 a1 a2 a2", {ROCR: "1"}, "a2"),
        ("d- d-", {CUDA: "1"}, ""),
        ("d-", {CUDA: "0"}, "d0"),
    ],
)
def test_only_the_named_cards_are_listed_and_each_once(cards, variables, expected):
    names = [each["name"].removeprefix("Card ") for each in devices(node(cards, variables))]
    assert names == expected.split()


def test_a_job_on_all_devices_runs_on_its_own_card_alone():
    job = [*JOB, "--device", "all", "--set", "vulkan.kernels=plain", "-o", "a.fq"]
    succeed(*job, backend="vulkan,cpu", env=node("d0 d1 d2 d3", {CUDA: "2"}))
    assert [each["device"] for each in provenance("a.fq")["runs"]] == ["Card d2"]


@pytest.mark.parametrize(
    ("cards", "variables", "words"),
    [
        ("d0 s1", {CUDA: "NoDevFiles"}, "no GPU among those in CUDA_VISIBLE_DEVICES='NoDevFiles'"),
        ("s1", {ROCR: "0"}, "no GPU among those in ROCR_VISIBLE_DEVICES='0'"),
    ],
)
def test_no_software_device_stands_in_for_a_card(cards, variables, words):
    refuse(1, words, *JOB, backend="vulkan", env=node(cards, variables))
    assert words in succeed(*JOB, backend="vulkan,cpu", env=node(cards, variables)).stderr
