"""A vendor's path: the installed example, its guides, and backends with planted faults."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import (
    BOUNDS,
    BUILD,
    GOLDENS,
    PLUGINS,
    ROOT,
    TINY,
    conditions,
    output_of,
    refuse,
    relative_error,
    run,
)
from installed import compile_plugin
from reports import ONCE


def test_the_example_builds_alone_passes_and_gives_the_golden_logits(prefix):
    shutil.copytree(prefix / "share/rt/example", "mine")
    output_of("cmake", "-S", "mine", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert str(ROOT) not in output_of("cmake", "--build", "out", "--verbose")
    rt = prefix / "bin/rt"
    text = output_of(rt, "check-backend", "out/example.so")
    assert re.search(r"^linear +ok +\d+ cases, as primitives$", text, re.MULTILINE)

    Path("etc/my-plugins").mkdir(parents=True)
    shutil.move("out/example.so", "etc/my-plugins")
    guide = (ROOT / "docs/plugins.md").read_text()
    Path("etc/a.ini").write_text(re.search(r"```ini\n(.*?)```", guide, re.DOTALL)[1])
    job = [rt, "--conf", "etc/a.ini", "--model", TINY]
    for case in GOLDENS:
        tokens = ",".join(map(str, case["tokens"]))
        text = output_of(*job, "logits", "--tokens", tokens, *conditions(**case))
        assert relative_error(np.loadtxt(text.splitlines()), case["logits"]) < BOUNDS["f32"]
    report = output_of(*job, "bench", "generate", *ONCE, "--json", "-n", 1, "--length", 1)
    assert json.loads(report)["backend"] == "example"


RUN = "run_primitive(&executable->steps[i]);"
OUT = "const rt_tensor *out = &executable->steps[i].outputs[0];"
SCRIBBLE = RUN + OUT + "out->buffer->memory[out->offset + out->bytes + {}] = 0;"


@pytest.mark.parametrize(
    ("right", "wrong", "op", "words"),
    [
        ("[RT_UNARY_COS] = cos", "[RT_UNARY_COS] = sin", "unary", "and should be"),
        ("k * b->stride[last - 1]", "k * b->shape.extent[last]", "matmul", "and should be"),
        ("i < where.at[last]", "i > where.at[last]", "argsort", "and should be"),
        (RUN, SCRIBBLE.format(0), "select", "it wrote outside its outputs"),
        (RUN, SCRIBBLE.format(1000), "select", "it wrote past the end of a buffer"),
        ("set(out, where, element", "set(out, where, 0 * get(out, where) + element", "copy", "nan"),
        (RUN, "if (executable->steps[i].size-- == sizeof(rt_step)) " + RUN, "binary", "nan"),
    ],
    ids=["wrong", "dense_only", "unstable", "past_tensor", "past_buffer", "dirty", "no_replay"],
)
def test_a_planted_fault_fails_its_own_op(prefix, right, wrong, op, words):
    shutil.copytree(prefix / "share/rt/example", "mine")
    (source,) = [file for file in Path("mine").glob("*.c") if right in file.read_text()]
    source.write_text(source.read_text().replace(right, wrong))
    compile_plugin(prefix, "rt-plugin", *Path("mine").glob("*.c"))
    done = run("check-backend", "a.so", "--json", "--ops", f"transfers,{op}")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (1, False)
    assert report["checks"][-1]["name"] == op
    assert words in report["checks"][-1]["failure"]
    assert done.stderr.startswith("rt: backend example fails: ")


def test_the_model_in_the_guide_builds_and_brings_its_command(prefix):
    guide = (ROOT / "docs/plugins.md").read_text()
    Path("bigram.c").write_text(re.search(r"```c\n(.*?)```", guide, re.DOTALL)[1])
    compile_plugin(prefix, "rt-plugin", "bigram.c")
    weights = np.arange(1, 17, dtype=np.float32).reshape(4, 4)
    save_file({"bigram.weight": np.log(weights)}, "model.safetensors")
    text = output_of(prefix / "bin/rt", "--plugin", "a.so", "--model", ".", "next", "--after", 2)
    assert np.allclose(np.loadtxt([text]), weights[2] / weights[2].sum())
    for typed, word in [("ne", "next"), ("next --af", "--after")]:
        offers = output_of(
            prefix / "bin/rt", "completion", "answer", input=f"rt --plugin a.so {typed}"
        )
        assert offers.splitlines()[1].startswith(f"{word}\t")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "check-backend needs a backend's name or file"),
        (["quantum"], 1, "it is not installed"),
        (["gone.so"], 2, "cannot load gone.so: No such file"),
        ([BUILD / "tests/odd/future.so"], 2, "it was built for ABI 2."),
        ([PLUGINS / "cfdna.so"], 2, "is a model plugin"),
        (["cpu", "--ops", "linaer"], 2, "did you mean 'linear'"),
    ],
)
def test_bad_usage_gets_one_clear_line(arguments, status, words):
    refuse(status, words, "check-backend", *arguments)


def test_a_file_is_checked_in_place_of_the_installed_backend_of_its_name():
    shutil.copy(PLUGINS / "cpu.so", ".")
    done = run(
        "check-backend", "cpu.so", "--ops", "linear", "--bench", "--json", "--precision", "f32"
    )
    linear = json.loads(done.stdout)["checks"][-1]
    assert (linear["workload"], linear["flops"]) == ("128 x 768 x 3072", 2 * 128 * 768 * 3072)
    assert linear["seconds"] > 0
