"""Runs rt on Mesa's software Vulkan driver, with every validation check on.

The layer prints its messages on standard output, so they spoil whatever result a test reads.
"""

import json
import os
import platform
import re
from collections import Counter
from pathlib import Path

from harness import BUILD, ROOT, SANITIZED, succeed
from models import tiny_tensors, write_model

DRIVER = f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
LAYER = {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}


def lavapipe(subgroup=8, prefix="/usr"):
    """Mesa's cache does not tell subgroup sizes apart, so each has a folder of its own."""
    hiding = ("_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
    environment = {
        key: each for key, each in os.environ.items() if not key.endswith(hiding)
    } | LAYER
    environment["VK_ICD_FILENAMES"] = f"{prefix}/{DRIVER}"
    environment["LP_NATIVE_VECTOR_WIDTH"] = str(32 * subgroup)
    environment["MESA_SHADER_CACHE_DIR"] = str(ROOT / f"build/mesa-cache-{subgroup}")
    environment["XDG_CACHE_HOME"] = str(Path("../cache").resolve())
    if SANITIZED:
        # The loader would unload Mesa before the end, and its own leaks would then have no name.
        environment["LD_PRELOAD"] = "libvulkan_lvp.so"
        environment["ASAN_OPTIONS"] = (
            os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        )
        environment["LSAN_OPTIONS"] = (
            f"suppressions={ROOT}/tests/vulkan/leaks.txt:print_suppressions=0"
        )
    if prefix == "/usr":
        checks = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
        return environment | {"VK_LAYER_ENABLES": checks}
    return environment | {
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "VK_LAYER_PATH": f"{prefix}/share/vulkan/explicit_layer.d",
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    }


def shimmed(prefix="/usr", **settings):
    """shimmed(range=1024) sets RT_SHIM_RANGE. Without features=1 the device claims Vulkan 1.1."""
    folders = [BUILD / "tests/vulkan/shim", *([] if prefix == "/usr" else [f"{prefix}/lib"])]
    environment = lavapipe(prefix=prefix) | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}
    return environment | {f"RT_SHIM_{name.upper()}": str(each) for name, each in settings.items()}


def read_trace():
    """[(name, number)]"""
    lines = Path("trace").read_text().splitlines()
    return [(name, int(number)) for name, number in map(str.split, lines)]


def shader_bytes(name, build=BUILD):
    return 4 * len(re.findall("0x", (build / f"plugins/vulkan/{name}.inc").read_text()))


def was_compiled(name, build=BUILD):
    return ("shader", shader_bytes(name, build)) in read_trace()


def after_the_probe(build=BUILD):
    """The calls by name. The probe of the device's speed takes a varying number of tries."""
    events = read_trace()
    probe = ("shader", shader_bytes("probe", build))
    first = next(i for i, each in enumerate(events) if each[0] == "shader" and each != probe)
    return Counter(name for name, _ in events[first:])


def dispatches_a_layer(*options, build=BUILD, **settings):
    """Of a decoder on a made-up GPU: what a second layer adds to the one program that decodes."""
    job = ["generate", "-n", 32, "--batch", 32, "--length", 1, "--speculate", 0, *options]
    job += ["--precision", "bf16", "--set", "vulkan.submission_ms=1e6"]
    environment = shimmed(trace="trace", devices="d", **settings)
    counts = []
    for layers in 1, 2:
        tensors = {
            name: each for name, each in tiny_tensors().items() if f"blocks.{layers}." not in name
        }
        model = write_model(tensors, num_layers=layers)
        succeed(*job, "--model", model, backend="vulkan", self_test=False, env=environment)
        counts.append(after_the_probe(build)["dispatch"])
    return counts[1] - counts[0]


def devices(environment, *arguments):
    listing = json.loads(succeed("plugins", "--json", *arguments, env=environment).stdout)
    return next(plugin for plugin in listing["plugins"] if plugin["name"] == "vulkan")["devices"]
