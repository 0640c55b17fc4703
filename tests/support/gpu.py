"""Runs programs on the CUDA harness, and reads its trace."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, PLUGINS, ROOT, TINY, succeed, untested

FAULT = 70
DEMO = ROOT / "models/cfdna/demo"
KERNELS = ROOT / "plugins/cuda/kernels"
H100 = ["--conf", ROOT / "conf/h100.ini", "--model", TINY]


def machine(**settings):
    """The environment for a made-up GPU: machine(devices=0) sets RT_HARNESS_DEVICES."""
    return os.environ | {f"RT_HARNESS_{name.upper()}": str(each) for name, each in settings.items()}


def read_trace():
    return [json.loads(line) for line in Path("trace").read_text().splitlines()]


def traced(*arguments, self_test=False, **settings):
    """Runs rt, and gives what it printed and what the harness saw once the device was open."""
    arguments = arguments if self_test else (*untested("cuda"), *arguments)
    done = succeed(*arguments, backend=None, env=machine(trace="trace", **settings))
    events = read_trace()
    return done, events[events.index({"call": "cuMemGetInfo_v2"}) :]


def decoding_kernels(events):
    """The names of all that the graphs of generation launch."""
    return set().union(*(graph for graph in values(events, "graph") if "sample" in graph))


def build_planted(source, header, right, wrong, output):
    """Builds a source with one change to a header. Of kernels in several sizes it keeps one."""
    shutil.copytree(KERNELS, "kernels")
    larger = re.compile(r"^\w+_KERNELS\((?!32\))\d+\)$", re.M)
    for path in Path("kernels").glob("*.cuh"):
        path.write_text(larger.sub("", path.read_text()))
    text = Path("kernels", header).read_text()
    assert text.count(right) == 1
    Path("kernels", header).write_text(text.replace(right, wrong))
    words = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-o", output]
    words += ["-Ikernels", "-I."]
    folders = ("core/include", "plugins", "plugins/cuda", "tests/cuda")
    words += [*(f"-I{ROOT}/{folder}" for folder in folders), "-x", "c++", source]
    driver = BUILD / "tests/cuda/harness/libcuda.so.1"
    subprocess.run([os.environ["RT_CXX"], *words, "-x", "none", driver], check=True)
    return Path(output).resolve()


def plant(header, right, wrong):
    """A library of faulty kernels to replace the real ones, for machine(kernels=...)."""
    source = "flash.cuh" if header == "tiles.cuh" else header
    return build_planted(f"kernels/{source}", header, right, wrong, "planted.so")


def values(events, key):
    return [event[key] for event in events if key in event]


def run_built(program, *arguments, **settings):
    """Runs one of the tests' own programs, which may write the trace to this folder."""
    environment = machine(trace=Path("trace").resolve(), **settings)
    environment["RT_PLUGIN_PATH"] = str(PLUGINS)
    words = [str(word) for word in (BUILD / "tests" / program, *arguments)]
    return subprocess.run(
        words, env=environment, text=True, capture_output=True, check=False, timeout=300
    )


def launches(workload, **settings):
    """The counters of each kernel that a workload of workloads.c runs in its last graph."""
    done = run_built("cuda/workloads", *workload.split(), **settings)
    assert done.returncode == 0, done.stderr
    events = read_trace()
    last = len(events) - events[::-1].index({"call": "cuGraphLaunch"})
    kernels = [event for event in events[last:] if "kernel" in event]
    # The run on other inputs, which comes first, was still queued.
    return kernels[len(kernels) // 2 :]
