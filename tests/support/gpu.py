"""Runs programs on the CUDA harness, and reads its trace."""

import json
import os
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, TINY, succeed

FAULT = 70
H100 = ["--conf", ROOT / "conf/h100.ini", "--model", TINY]


def machine(**settings):
    """The environment for a made-up GPU: machine(devices=0) sets RT_HARNESS_DEVICES."""
    return os.environ | {f"RT_HARNESS_{name.upper()}": str(each) for name, each in settings.items()}


def read_trace():
    return [json.loads(line) for line in Path("trace").read_text().splitlines()]


def traced(*arguments, **settings):
    """Runs rt, and gives what it printed and what the harness saw after the self-test."""
    done = succeed(*arguments, backend=None, env=machine(trace="trace", **settings))
    events = read_trace()
    return done, events[events.index({"call": "cuMemGetInfo_v2"}) :]


def values(events, key):
    return [event[key] for event in events if key in event]


def run_built(program, *arguments, **settings):
    """Runs one of the tests' own programs, which may write the trace to this folder."""
    environment = machine(trace=Path("trace").resolve(), **settings)
    environment["RT_PLUGIN_PATH"] = str(BUILD / "lib/rt/plugins")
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
