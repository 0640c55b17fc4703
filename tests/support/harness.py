"""Runs the rt program that CTest points at."""

import ctypes
import functools
import json
import os
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RT_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin/rt"
PLUGINS = BUILD / "lib/rt/plugins"
SANITIZED = os.environ.get("RT_SANITIZE") == "ON"
DATA = ROOT / "tests/data"
TINY = DATA / "cfdna-tiny"
GOLDENS = json.loads((TINY / "expected.json").read_text())
BOUNDS = {"f32": 1e-4, "bf16": 3e-2}
AVX512BW = {"avx512bw", "avx512dq", "avx512vl"}
# The flags of /proc/cpuinfo that each level needs, from the best down
NEEDS = {
    "amx": AVX512BW | {"avx512_vnni", "avx512_bf16", "amx_bf16", "amx_int8"},
    "avx512": AVX512BW | {"avx512_vnni", "avx512_bf16"},
    "avx512vnni": AVX512BW | {"avx512_vnni"},
    "avx512bw": AVX512BW,
    "avxvnni": {"avx2", "avx_vnni"},
    "avx2": {"avx2"},
    "neon": {"asimddp"},
    "portable": set(),
}
LEVELS = [*NEEDS, "avx512_emulated"]

# No test reaches the Hub, or the user's cache or token, unless it runs a program with ONLINE.
ONLINE = dict(os.environ)
for _name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
    del os.environ[_name]
# Nor does one see the Slurm job that the tests may run in.
for _name in "SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS":
    os.environ.pop(_name, None)
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": "/nonexistent"}


def usually(usual, cases):
    """The cases, of which all but the usual ones are in the full tier."""
    full = pytest.mark.tier("full")
    return [each if each in usual else pytest.param(*_values(each), marks=full) for each in cases]


def _values(case):
    return case if isinstance(case, tuple) else (case,)


INPUTS = """--between --calibration --carbon --column --conditions --contigs --data --edits --fasta
--features --formula --frame-atoms --initial-state --known --length --mutants --near --pairs
--prompt --prompts --quality-profile --quality-profile2 --sequence --shard --target-fasta
--target-state --tc --tokens --truth --variant --vcf --window --window-fasta"""


def with_last_inputs(arguments):
    """A test may vary a job by adding an input that it has already, which rt would refuse."""
    words = [str(each) for each in arguments]
    for flag in set(words) & set(INPUTS.split()):
        while words.count(flag) > 1:
            del words[words.index(flag) : words.index(flag) + 2]
    return words


def command(*arguments, backend="cpu"):
    """With no backend, rt or an INI file chooses."""
    chosen = ["--set", f"runtime.backend={backend}"] if backend else []
    return [str(part) for part in (PROGRAM, *chosen, *with_last_inputs(arguments))]


def untested(backend):
    """The arguments that skip a GPU's self-test, which is most of a short run on a stand-in."""
    return [] if backend == "cpu" else ["--set", f"{backend}.self_test=no"]


def run(*arguments, backend="cpu", self_test=True, **options):
    """A finished job's last line, which holds a time, moves from `stderr` to `summary`."""
    arguments = arguments if self_test else (*untested(backend), *arguments)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 600, **options}
    done = subprocess.run(command(*arguments, backend=backend), text=True, check=False, **options)
    found = re.search(r"^rt: done[: ].*\n\Z", done.stderr or "", re.MULTILINE)
    done.summary = found[0] if found else ""
    done.stderr = done.stderr and done.stderr.removesuffix(done.summary)
    return done


def succeed(*arguments, **options):
    done = run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def small_disk(size):
    """Options for `run`, with which no file can grow past this many bytes."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def pulled(name):
    """The folder of a model from the Hub."""
    environment = ONLINE | {"HF_HUB_CACHE": str(ROOT / "build/hub"), "HF_HUB_OFFLINE": "0"}
    return succeed("pull", name, env=environment).stdout.strip()


def output_of(*words, **options):
    """Of any program, which must succeed."""
    words = [str(word) for word in words]
    return subprocess.run(words, text=True, stdout=subprocess.PIPE, check=True, **options).stdout


def conform(backend, *arguments, **options):
    """The suite must pass, and print nothing else. It gives the ops that ran as primitives."""
    done = run("check-backend", backend, "--json", *arguments, **options)
    assert (done.returncode, done.stderr, done.stdout[:1]) == (0, "", "{"), done.stdout
    return [check["name"] for check in json.loads(done.stdout)["checks"] if check["expanded"]]


def refuse(status, words, *arguments, warnings=0, **options):
    """The run must print one line after its warnings, and leave the folder as it was."""
    before = sorted(Path().iterdir())
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout or "") == (status, ""), done.stderr
    assert done.stderr.startswith("rt: ")
    assert done.stderr.count("\n") == 1 + warnings, done.stderr
    assert words in done.stderr.splitlines(keepends=True)[-1]
    assert sorted(Path().iterdir()) == before


@functools.cache
def processor_flags():
    """They leave out AMX and AVX-VNNI if the compiler lacks them, and AMX if Linux refuses it."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if "RT_HAS_AMX:INTERNAL=1" not in (BUILD / "CMakeCache.txt").read_text():
        flags -= {"amx_bf16", "avx_vnni"}
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    if "amx_bf16" in flags and ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data):
        flags -= {"amx_bf16"}
    return flags


def at_level(level):
    """The arguments that choose a level. It skips the test if this processor lacks it."""
    if level.endswith("_emulated"):
        isa = level.removesuffix("_emulated")
        return ["--plugin-path", BUILD / "tests/emulated", "--set", f"cpu.isa={isa}"]
    if not NEEDS[level] <= processor_flags():
        pytest.skip(f"this processor has no {level}")
    return ["--set", f"cpu.isa={level}"]


def conditions(length, gc, ff, **_):
    return ["--length", length, "--gc", str(gc).lower(), "--ff", str(ff).lower()]


def logits(tokens, *arguments, **options):
    text = succeed("logits", "--tokens", ",".join(map(str, tokens)), *arguments, **options).stdout
    return np.array([line.split("\t") for line in text.splitlines()], dtype=float)


def relative_error(found, expected):
    assert found.shape == np.shape(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def golden_error(case, *arguments, model=TINY, **options):
    found = logits(case["tokens"], "--model", model, *conditions(**case), *arguments, **options)
    return relative_error(found, case["logits"])


def reads(*arguments):
    return succeed("generate", *arguments).stdout.splitlines()[1::4]


def rows_of(text):
    """Of a TSV with a header, as dictionaries."""
    header, *lines = (line.split("\t") for line in text.splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


def truth(*arguments):
    return rows_of(succeed("generate", "--format", "tsv", *arguments).stdout)


def chi_square_passes(counts, probabilities):
    """At p = 0.001, by Wilson and Hilferty's approximation. Rare outcomes are pooled."""
    counts, probabilities = np.asarray(counts, float), np.asarray(probabilities, float)
    if counts[probabilities == 0].any():
        return False
    expected = probabilities / probabilities.sum() * counts.sum()
    rare = (expected > 0) & (expected < 5)
    pairs = [*zip(counts[expected >= 5], expected[expected >= 5], strict=True)]
    pairs += [(counts[rare].sum(), expected[rare].sum())] if rare.any() else []
    freedom = len(pairs) - 1
    assert freedom > 0
    limit = freedom * (1 - 2 / (9 * freedom) + 3.09 * (2 / (9 * freedom)) ** 0.5) ** 3
    return sum((count - mean) ** 2 / mean for count, mean in pairs) < limit
