"""What a run shares with the rest of its node and process, seen through preloaded stand-ins."""

import json
import os
from pathlib import Path

import pytest

import jobs
from harness import output_of, succeed

pytestmark = pytest.mark.tier(sanitized="never", reason="the sanitizer must be loaded first")

MADE_UP_GROUPS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
FILE *fopen(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    return real(path + (strstr(path, "/cgroup") != NULL && path[0] == '/'), mode);
}
FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }
"""
TELLING_LOCK = """
#include <stdio.h>
void rt_process_lock(void) { fputs("locked ", stderr); }
void rt_process_unlock(void) { fputs("unlocked", stderr); }
"""


def preloading(source):
    output_of("cc", "-shared", "-fPIC", "-xc", "-", "-o", "preload.so", input=source)
    return os.environ | {"LD_PRELOAD": str(Path("preload.so").resolve())}


@pytest.mark.parametrize(("high", "most"), [("400000000", "max"), ("max", "400000000")])
def test_the_free_memory_is_within_both_limits_of_a_control_group(high, most):
    files = {"memory.high": high, "memory.max": most, "memory.stat": "anon 100000000"}
    Path("sys/fs/cgroup/job/step").mkdir(parents=True)
    for name, text in files.items():
        Path("sys/fs/cgroup/job", name).write_text(text + "\n")
    Path("proc/self").mkdir(parents=True)
    Path("proc/self/cgroup").write_text("0::/job/step\n")
    listing = json.loads(succeed("plugins", "--json", env=preloading(MADE_UP_GROUPS)).stdout)
    cpu = next(each for each in listing["plugins"] if each["name"] == "cpu")
    assert 200e6 < cpu["devices"][0]["free_bytes"] < 300e6


@pytest.mark.parametrize("make", [jobs.proteins, jobs.dna])
def test_every_family_writes_hdf5_under_the_one_lock_of_the_process(make):
    assert "locked unlocked" in succeed(*make(), "-o", "a.h5", env=preloading(TELLING_LOCK)).stderr
