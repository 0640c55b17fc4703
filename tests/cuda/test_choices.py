"""Each op's candidates are tested on first use, and the fastest that is right runs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import jobs
from gpu import (
    DEMO,
    H100,
    build_planted,
    decoding_kernels,
    machine,
    plant,
    read_trace,
    traced,
    values,
)
from harness import BUILD, PLUGINS, ROOT, command, refuse, run, succeed

pytestmark = pytest.mark.tier(sanitized="full")

JOB = [*H100[:2], "generate", "--model", DEMO, "-n", 2, "--length", 7, "--seed", 1]
JOB += ["--speculate", 0, "--set", "cuda.choice_cache=cache"]


def generate(*arguments, **settings):
    """What it printed, the kernels that it chose, and how many outputs it compared."""
    done, events = traced(*JOB, *arguments, self_test=True, **settings)
    assert done.stdout == succeed(*JOB, "--backend", "cpu").stdout
    return done.stderr, decoding_kernels(events), values(events, "kernel").count("compare")


def refused(messages):
    lines = messages.splitlines()
    return {
        re.match(r"rt: warning: the kernel (\S+) failed its self-test", line)[1] for line in lines
    }


def cache_file():
    (path,) = Path("cache").iterdir()
    return path


def test_the_fastest_candidate_runs_and_the_next_run_needs_no_trial():
    messages, kernels, compared = generate(algorithms=3, slow="decode_mma")
    assert (messages, compared > 0) == ("", True)
    assert "decode_bf16_32_1" in kernels
    assert "decode_mma_bf16_32" not in kernels
    assert re.search(
        r"^cached_attention bf16\[2,4,32\].*\tdecode.scalar"
        r"\tdecode.mma 1e\+04 us, decode.scalar 1000",
        cache_file().read_text(),
        re.M,
    )
    assert generate(algorithms=3) == ("", kernels, 0)


def test_cublas_s_own_ranking_gives_way_to_the_timing():
    _, kernels, _ = generate(algorithms=3, slow="cublasLtMatmul.0", architecture=80)
    assert {name for name in kernels if name.startswith("cublas")} == {"cublasLtMatmul.1"}


def test_a_join_that_is_slower_than_its_steps_is_left_apart():
    _, kernels, _ = generate(slow="cutlass")
    assert not [name for name in kernels if name.startswith("cutlass")]
    assert {"norm_warp_short", "finish_tuned"} <= kernels


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ([], {"multiprocessors": 3}),
        ([], {"driver": 99000}),
        ([], {"blas_version": 1}),
        (["--length", 8], {}),
        (["--precision", "int8"], {}),
    ],
    ids=["card", "driver", "library", "shape", "type"],
)
def test_a_choice_holds_only_for_its_own(arguments, settings):
    generate()
    _, events = traced(*JOB, *arguments, self_test=True, **settings)
    assert "compare" in values(events, "kernel")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text[: len(text) // 2] + b"\0" * 100,
        lambda text: b"\xff" + text,
        lambda text: text.replace(b"\tcutlass.64x256", b"\tcutlass.1x1"),
        lambda text: text.replace(b"\tcublaslt.0", b"\tcublaslt.7"),
    ],
    ids=["cut", "zeroed", "heading", "unknown", "unsuited"],
)
def test_a_damaged_cache_is_mended(damage):
    _, kernels, _ = generate()
    cache_file().write_bytes(damage(cache_file().read_bytes()))
    messages, again, compared = generate()
    assert (messages, again, compared > 0) == ("", kernels, True)
    assert generate() == ("", kernels, 0)


@pytest.mark.parametrize(
    ("fault", "name", "successor", "other"),
    [
        (
            ("decode_mma.cuh", "rows.total *= fading;", ""),
            "decode.mma",
            "decode_bf16_32_1",
            "embed",
        ),
        (
            ("decode.cuh", "state.total *= fading;", ""),
            "decode.scalar",
            "decode_mma_bf16_32",
            "embed",
        ),
        (("rows.cuh", "terms[0][i] += terms[1][i];", ""), "embed", "gather", "decode_mma_bf16_32"),
    ],
    ids=["tensor_cores", "scalar", "embedding"],
)
def test_a_wrong_kernel_is_named_and_takes_no_other_with_it(fault, name, successor, other):
    planted = plant(*fault)
    for _ in range(2):
        messages, kernels, _ = generate(kernels=planted)
        assert refused(messages) == {name}
        assert {successor, other, "cutlass.64x256"} <= kernels


def test_a_kernel_that_writes_a_row_too_many_is_refused_though_its_result_is_right():
    right = "store_values<4>(a.out.data, false, row * a.out.stride + column, terms[0]);"
    extra = f"if (row + 1 == a.rows) {right.replace('row *', 'a.rows *')}"
    messages, kernels, _ = generate(kernels=plant("rows.cuh", right, right + extra))
    assert (refused(messages), "embed" in kernels) == ({"embed"}, False)
    assert "it writes past its output" in messages


def test_a_fault_with_an_int8_cache_leaves_bf16_its_kernel():
    planted = plant("decode_mma.cuh", "rows.start = -offsets[0];", "")
    _, kernels, _ = generate(kernels=planted)
    assert "decode_mma_bf16_32" in kernels
    messages, kernels, _ = generate("--cache-precision", "int8", kernels=planted)
    assert (refused(messages), "decode_int8_32_1" in kernels) == ({"decode.mma"}, True)


def test_a_wrong_norm_gives_way_to_the_other():
    right = "return BY_WARP ? fold_lanes<Fold>(value)"
    planted = plant("norm.cuh", right, "return BY_WARP ? fold_lanes<Fold, 2>(value)")
    messages, kernels, _ = generate(kernels=planted)
    assert (refused(messages), "norm_block" in kernels) == ({"norm.warp"}, True)


def test_a_wrong_algorithm_of_cublas_gives_way_to_the_next_and_the_last_to_the_plain_kernel():
    messages, kernels, _ = generate(algorithms=2, wrong_products=0)
    assert (refused(messages), "cublasLtMatmul.1" in kernels) == ({"cublaslt.0"}, True)
    messages, kernels, _ = generate(algorithms=2, wrong_products="01")
    assert (refused(messages), "matmul" in kernels) == ({"cublaslt.0", "cublaslt.1"}, True)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_main_loop_of_cutlass_s_that_is_slightly_wrong_is_refused(precision):
    messages, kernels, _ = generate("--precision", precision, wrong_tile="cutlass.64x256")
    assert {name.split("+")[0] for name in refused(messages)} == {"cutlass.64x256"}
    assert {name for name in kernels if name.startswith("cutlass")} == {"cutlass.64x64"}


def with_library(folder):
    return machine(trace="trace") | {"LD_LIBRARY_PATH": f"{folder}:{os.environ['LD_LIBRARY_PATH']}"}


def test_another_build_of_the_fused_kernels_is_tried_afresh():
    generate()
    library = (BUILD / "tests/cuda/harness/librt-cutlass.so").read_bytes()
    Path("librt-cutlass.so").write_bytes(library + b"\0")
    succeed(*JOB, backend=None, env=with_library(Path.cwd()))
    assert len(list(Path("cache").iterdir())) == 2


def test_jobs_that_start_together_agree_on_their_kernels():
    """Alone, each would choose another kernel for attention."""

    def start(slow):
        environment = machine(trace=Path(slow).resolve(), slow=slow)
        return subprocess.Popen(command(*JOB, backend=None), env=environment)

    both = {slow: start(slow) for slow in ("decode_mma", "decode_bf16")}
    assert [each.wait() for each in both.values()] == [0, 0]
    keys = [line.split("\t")[0] for line in cache_file().read_text().splitlines()]
    assert len(keys) == len(set(keys))
    kernels = generate()[1]
    for slow in both:
        Path(slow).replace("trace")
        assert decoding_kernels(read_trace()) == kernels


@pytest.mark.tier(
    sanitized="never", reason="slow to build, and the host's code is the same as above"
)
def test_a_fault_in_the_fused_norm_costs_only_that_join():
    source = ROOT / "tests/cuda/harness/cutlass.cpp"
    build_planted(
        source, "epilogue.cuh", "if (a.gain != nullptr)", "if (false)", "librt-cutlass.so"
    )
    done = succeed(*JOB, backend=None, env=with_library(Path.cwd()))
    assert done.stdout == succeed(*JOB, "--backend", "cpu").stdout
    assert refused(done.stderr) == {"cutlass.64x256+64x256", "cutlass.64x64+64x64"}
    assert "gated to bf16\tcutlass.64x256\t" in cache_file().read_text()


@pytest.mark.skipif(
    not (BUILD / "lib/rt/librt-cutlass.so").exists(), reason="CUTLASS was not built"
)
def test_the_real_cutlass_is_found_and_refused_where_it_cannot_launch():
    """CUDA's run time cannot start on the harness."""
    Path("lib").mkdir()
    for path in (BUILD / "tests/cuda/harness").glob("libcu*"):
        Path("lib", path.name).symlink_to(path)
    done = succeed(
        *JOB, backend=None, env=machine() | {"LD_LIBRARY_PATH": str(Path("lib").resolve())}
    )
    assert done.stdout == succeed(*JOB, "--backend", "cpu").stdout
    assert {name.split(".")[0] for name in refused(done.stderr)} == {"cutlass"}
    assert ", CUTLASS 4." in cache_file().read_text()


@pytest.mark.tier(sanitized="never", reason="nothing on a device that has stopped can be freed")
@pytest.mark.parametrize(
    ("failure", "words"), [("hang", "did not end in 0.2 s"), ("crash", "the GPU failed")]
)
def test_a_kernel_that_stops_the_device_is_left_out_of_later_runs(failure, words):
    faulty = {failure: "cutlass.64x256"}
    done = run(*JOB, "--set", "cuda.trial_seconds=0.2", backend=None, env=machine(**faulty))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "the kernel cutlass.64x256 stopped the GPU" in done.stderr
    assert words in done.stderr
    for _ in range(2):
        messages, kernels, _ = generate(**faulty)
        assert "the kernel cutlass.64x256 is left out" in messages
        assert {name for name in kernels if name.startswith("cutlass")} == {"cutlass.64x64"}


def test_kernels_can_be_left_out_by_name():
    _, kernels, _ = generate("--set", "cuda.without=cutlass, decode.mma")
    assert not [name for name in kernels if name.startswith(("cutlass", "decode_mma"))]
    refuse(
        2,
        "no kernel's name starts with 'cutless'",
        *JOB[:-2],
        "--set",
        "cuda.without=cutless",
        backend=None,
    )


def test_short_of_memory_a_trial_takes_fewer_rows_and_keeps_to_the_limit():
    job = [*JOB, "-n", 24, "--length", 100, "--allow-short", "--temperature", 9, "--top-p", 1]

    def largest_sample(*arguments):
        done, events = traced(*job, *arguments, "--set", "cuda.choice_cache=none", self_test=True)
        assert done.stderr == ""
        compared = [event for event in events if event.get("kernel") == "compare"]
        sizes = {each["bytes"] for event in compared for each in event["allocations"]}
        return max(sizes - {32 << 20})

    # The weights, the cache and the scratch take about 7.4 MB.
    assert largest_sample() > 2e6
    assert largest_sample("--memory-limit", "8.4MB") < 1e6


def test_a_resumed_job_keeps_its_kernels_though_another_would_now_win():
    job = [*JOB, "-n", 12, "--length", 20, "--batch", 2, "--set", "cuda.choice_cache=none"]
    job += ["-o", "reads.fastq", "--backend", "cuda"]
    jobs.interrupt(
        [*job, *jobs.EAGER], 60, plugin=PLUGINS / "cuda.so", env=machine(slow="decode_mma")
    )
    done, events = traced(*job, "--resume", self_test=True)
    assert "resuming after" in done.stderr
    # It has compiled a step before it reads the state, and does so again.
    before, after = [graph for graph in values(events, "graph") if "sample" in graph][:2]
    assert ("decode_mma_bf16_32" in before, "decode_bf16_32_1" in after) == (True, True)
    ran = values(events, "kernel")
    assert "decode_bf16_32_1" in ran[: ran.index("sample")][-8:]
