"""cuDNN's attention runs only where it is there, right and faster."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gpu import machine, read_trace, traced, values
from harness import BOUNDS, BUILD, PLUGINS, relative_error, succeed, usually
from proteins import changed_model, numbers_of, random_protein, write

pytestmark = pytest.mark.skipif(
    not (BUILD / "tests/cuda/harness/libcudnn_graph.so.9").exists(),
    reason="its stand-in needs the headers of cuDNN 9.15",
)

# Few keys keep it quick. Rows 0 to 4 and from 490 on are in no sequence, one sequence has no
# queries, one has no keys, and the last is empty.
QUERY_OFFSETS = [5, 200, 200, 241, 490, 490]
KEY_OFFSETS = [1, 4, 6, 6, 11, 11]
KEYS, HEADS, GROUPS, SIZE = 12, 4, 2, 64
WINNING = {"slow": "flash"}


def expected_of(queries, keys_and_values):
    expected = np.zeros(queries.shape)
    for i in range(len(KEY_OFFSETS) - 1):
        rows = slice(*QUERY_OFFSETS[i : i + 2])
        both = keys_and_values[slice(*KEY_OFFSETS[i : i + 2])].repeat(HEADS // GROUPS, axis=2)
        weights = np.exp(np.einsum("qhc,khc->qhk", queries[rows], both[:, 0]) / 4)
        expected[rows] = np.einsum("qhk,khc->qhc", weights / weights.sum(2)[..., None], both[:, 1])
    return expected


def attend(*settings, rows=512, libraries=None, **harness):
    """Checks the result, and gives the messages, the job's attention kernels and the calls."""
    random = np.random.default_rng(1)
    queries = random.integers(-8, 9, (rows, HEADS, SIZE)) / 8
    both = random.integers(-8, 9, (KEYS, 2, GROUPS, SIZE)) / 8
    inputs = [np.float32(queries), np.float32(both), np.int32(QUERY_OFFSETS + KEY_OFFSETS)]
    environment = machine(trace="trace", multiprocessors=1, **harness)
    environment["RT_PLUGIN_PATH"] = str(PLUGINS)
    if libraries:
        environment["LD_LIBRARY_PATH"] = f"{libraries}:{os.environ['LD_LIBRARY_PATH']}"
    words = [BUILD / "tests/cuda/packed-attention", rows, KEYS, HEADS, GROUPS, SIZE]
    words += [len(KEY_OFFSETS) - 1, "runtime.backend=cuda", "cuda.choice_cache=cache", *settings]
    done = subprocess.run(
        [str(word) for word in words],
        input=b"".join(each.tobytes() for each in inputs),
        env=environment,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    found = np.frombuffer(done.stdout, np.float32).reshape(queries.shape)
    expected = expected_of(queries, both)
    assert np.abs(found - expected).max() < 2**-7
    assert not found[expected.any(axis=(1, 2)) == 0].any()
    events = read_trace()
    names = {name.split("_")[0] for name in values(events, "graph")[-1]}
    calls = Counter(name for name in values(events, "call") if name.startswith("cudnn"))
    return done.stderr.decode(), names & {"flash", "cudnnBackendExecute"}, calls


FLASH, CUDNN = {"flash"}, {"cudnnBackendExecute"}


def choices():
    (path,) = Path("cache").iterdir()
    return [line for line in path.read_text().splitlines() if line.startswith("attention")]


def test_it_wins_when_faster_and_each_version_is_tried_once():
    assert attend(**WINNING)[:2] == ("", CUDNN)
    (line,) = choices()
    assert ", with cuDNN 9" in line.split("\t")[0]
    assert line.split("\t")[1] == "cudnn"
    messages, kernels, calls = attend()
    assert (messages, kernels, calls["cudnnBackendExecute"]) == ("", CUDNN, 1)
    assert attend(cudnn_version=99900)[:2] == ("", FLASH)
    assert [line.split("\t")[1] for line in choices()] == ["cudnn", "flash"]
    # Once it has lost, it is never started.
    assert set(attend(cudnn_version=99900)[2]) == {"cudnnGetVersion"}


def test_it_is_named_and_passed_over_when_wrong():
    messages, kernels, _ = attend(wrong_attention=1, **WINNING)
    assert "the kernel cudnn failed its self-test" in messages
    assert kernels == FLASH


@pytest.mark.parametrize(
    "settings", [{"cudnn_version": 91400}, {"cudnn_engines": 1}], ids=["old", "no_plan"]
)
def test_it_is_quietly_passed_over_when_too_old_or_without_a_plan_that_fits(settings):
    assert attend(**WINNING, **settings)[:2] == ("", FLASH)


def test_its_absence_is_no_warning_and_it_is_tried_once_installed():
    """The loader stops at the first file of that name, though it cannot load it."""
    Path("libcudnn_graph.so.9").touch()
    assert attend(libraries=Path.cwd(), **WINNING) == ("", FLASH, {})
    assert attend(**WINNING)[:2] == ("", CUDNN)
    assert attend(libraries=Path.cwd(), **WINNING) == ("", FLASH, {})


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ([], {"rows": 511}),
        ([], {"architecture": 80}),
        (["cuda.without=cudnn"], {}),
        (["cuda.self_test=no"], {}),
    ],
    ids=["small", "ampere", "left_out", "untested"],
)
def test_it_is_not_even_opened_where_it_cannot_gain(settings, options):
    assert attend(*settings, **options, **WINNING) == ("", FLASH, {})


FAILING = ["Create", "SetStream", "BackendCreateDescriptor", "BackendSetAttribute"]
FAILING += ["BackendGetAttribute", "BackendFinalize", "BackendExecute"]


@pytest.mark.parametrize("name", usually(["BackendFinalize", "BackendExecute"], FAILING))
@pytest.mark.tier("usual", sanitized="full")
def test_a_failure_of_one_of_its_calls_costs_only_that_candidate(name):
    """The harness itself stops the process if anything is not freed."""
    messages, kernels, _ = attend(fail=f"cudnn{name}", **WINNING)
    assert kernels == FLASH
    assert ("the GPU failed in cuDNN" in messages) == (name == "BackendExecute")


@pytest.mark.tier("usual", sanitized="full")
def test_an_encoder_s_layers_share_one_plan_and_give_the_cpu_s_embeddings():
    def widened(tensors):
        random = np.random.default_rng(1)
        return {
            name: np.float32(random.normal(0, 0.1, [128 if n == 48 else n for n in each.shape]))
            + np.float32("LayerNorm.weight" in name or "norm_after.weight" in name)
            for name, each in tensors.items()
            if "inv_freq" not in name
        }

    proteins = write({f"p{i}": random_protein(20 + i) for i in range(24)})
    job = ["embed", "--model", changed_model(widened, hidden_size=128), proteins]
    job += ["--include", "per_tok", "--batch", 1024]
    untried = ["--set", "cuda.without=flash", "--backend", "cuda"]
    done, events = traced(*job, *untried, multiprocessors=1)
    # The stand-in's first plan for a shape never fits in the workspace.
    assert len(values(events, "plan")) == 2
    assert len(values(events, "attention")) == 2
    expected = numbers_of(succeed(*job, "--precision", "f32").stdout, skip=2)
    assert relative_error(numbers_of(done.stdout, skip=2), expected) < BOUNDS["bf16"]
