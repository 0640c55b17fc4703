"""A model's settings, errors, callbacks and threads."""

import json
import logging
import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import DATA, TINY, reads, succeed
from models import tiny_tensors, write_model
from package import CPU, in_process, rt
from proteins import ESM2, PROTEINS, numbers_of

pytestmark = [pytest.mark.tier("quick"), *in_process]
SHORT = {"length": 12, "seed": 1}


@pytest.fixture(scope="module")
def model():
    with rt.Model(TINY, task="generate", **CPU) as loaded:
        yield loaded


def test_the_list_of_models_is_the_command_line_s():
    expected = json.loads(succeed("models", "--json").stdout)["models"]
    for model, row in zip(rt.models(), expected, strict=True):
        assert vars(model) | {"family_summary": row["family_summary"]} == row


def test_an_adapter_is_merged_as_on_the_command_line():
    lora = DATA / "adapters/esm-lora"
    expected = numbers_of(succeed("embed", PROTEINS, "--model", ESM2, "--lora", lora).stdout)
    for name, setting in (ESM2, {"lora": lora}), (lora, {"base": ESM2}):
        with rt.Model(name, task="embed", **setting, **CPU) as adapted:
            assert (adapted.embed(PROTEINS).mean == expected).all()


def test_keywords_beat_set_which_beats_conf():
    Path("a.ini").write_text("[runtime]\nprecision=int8\n[generate]\ncount=5\nseed=4\nlength=9\n")
    sets = {"generate.count": 2, "runtime.precision": "int4"}
    with rt.Model(TINY, task="generate", conf=["a.ini"], set=sets, precision="f32", **CPU) as model:
        found = model.generate(length=11)
        assert (model.backend, model.precision, found.seed) == ("cpu", "f32", 4)
    job = ["--model", TINY, "--precision=f32", "-n", 2, "--seed", 4, "--length", 11]
    assert list(found.sequences) == reads(*job)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temprature": 1}, "no option 'temprature'; did you mean 'temperature'"),
        ({"temprature": None}, "no option 'temprature'"),
        ({"prompt": "ACGTAC"}, "this model's generate has no option 'prompt'"),
        ({"top_p": 2}, "^top_p: expected a number from 0 to 1, not '2'"),
        ({"top_p": float("nan")}, "^top_p: expected a number"),
        ({"seed": 1.5}, "^seed: expected a whole number"),
        ({"length": "9\0"}, "NUL"),
        ({"precision": "f32"}, "give it to Model"),
        ({"output": "a.fastq"}, r"run\('generate', ...\) writes files"),
        ({"shard": "0/2"}, "needs --seed"),
    ],
)
def test_a_bad_option_is_refused(model, options, words):
    with pytest.raises(rt.InputError, match=words):
        model.generate(1, **options)


def test_a_typo_is_refused_before_the_model_is_looked_for():
    with pytest.raises(ValueError, match="did you mean 'precision'"):
        rt.embed(["MK"], model="absent", precison="f32")
    with pytest.raises(ValueError, match="did you mean 'threads'"):
        rt.Model("absent", task="embed", thread=1)
    with pytest.raises(ValueError, match="no option 'profile'"):
        rt.generate(model="absent", profile=True)
    with pytest.raises(ValueError, match="did you mean 'embed'"):
        rt.run("embd", model="absent")


def test_a_record_that_does_not_fit_raises_and_is_never_left_out():
    tight = {"model": ESM2, "memory_limit": "2M", **CPU}
    assert len(rt.embed(["MK", "MW"], **tight).ids) == 2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(rt.OutOfMemoryError, match="lacks 1 of 3") as caught:
            rt.embed(["MK", "A" * 2500, "MW"], **tight)
    assert "resume" not in str(caught.value)


def test_each_status_is_an_exception_that_can_cross_processes(model):
    tensors = tiny_tensors()
    tensors["blocks.0.attn.k_proj.weight"][5, 5] = np.nan
    failures = [
        (rt.InputError, ValueError, lambda: model.embed(["MK"])),
        (rt.InputOutputError, OSError, lambda: model.run("generate", count=1, output="/dev/full")),
        (rt.OutOfMemoryError, MemoryError, lambda: rt.generate(memory_limit="1k", **CPU)),
        (rt.UnavailableError, RuntimeError, lambda: rt.generate(backend="absent")),
        (
            rt.NumericError,
            ArithmeticError,
            lambda: rt.run("logits", model=write_model(tensors), **CPU),
        ),
    ]
    for own, builtin, call in failures:
        with pytest.raises(own) as caught:
            call()
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, builtin)
        assert isinstance(copy, rt.Error)
        assert str(copy) == str(caught.value) != ""


def test_a_failed_load_names_the_plugins_that_were_rejected():
    Path("broken.so").write_text("no library")
    with pytest.raises(rt.InputError, match=r"absent.*broken\.so was rejected"):
        rt.Model("absent", task="embed", plugin_path=".", **CPU)


def test_another_task_s_precision_gets_a_warning_unless_it_was_asked_for(model):
    with pytest.warns(rt.RtWarning, match="score runs in bf16 and not its usual f32"):
        found = model.score(["ACGT"])
    with rt.Model(TINY, task="generate", precision="bf16", **CPU) as asked:
        assert asked.score(["ACGT"]).scores == found.scores


def test_a_warning_that_comes_again_is_shown_again_and_notes_are_logged(caplog):
    caplog.set_level(logging.INFO, "rt_runtime")
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("default")
        for _ in range(2):
            rt.embed(["M-K", "M1"], model=ESM2, **CPU)
    assert [str(each.message) for each in told].count("input: skipped 1 of 2 proteins") == 2
    assert "rt: input: dropped 1 gap" in caplog.text


def test_progress_comes_on_the_caller_s_thread_and_may_use_the_model(model):
    seen = []

    def progress(done, total, unit):
        seen.append((threading.current_thread(), done, total, unit))
        assert done < total or len(model.generate(1, **SHORT)) == 1

    model.generate(3, progress=progress, **SHORT)
    assert seen[-1] == (threading.current_thread(), 3, 3, "reads")


def test_progress_knows_a_long_table_s_total_from_the_start():
    totals = set()
    Path("in.csv").write_text("mutant\n" + "M1A\n# a comment\n" * 2500)
    with rt.Model(ESM2, task="score", **CPU) as esm:
        esm.run(
            "score",
            sequence="MKT",
            mutants="in.csv",
            output="out.csv",
            progress=lambda _, total, __: totals.add(total),
        )
    assert totals == {2500}


class Full:
    def write(self, _):
        raise ZeroDivisionError


def test_a_callback_s_exception_ends_an_endless_job_and_leaves_nothing(model):
    before = list(model.generate(2, **SHORT).sequences)
    with pytest.raises(ZeroDivisionError):
        model.generate(10**12, paired=5, progress=lambda *_: 1 / 0, **SHORT)
    with pytest.raises(ZeroDivisionError):
        model.run("generate", count=10**12, output=Full(), batch=1, **SHORT)
    with pytest.raises(rt.RtWarning, match="--ff with one fixed length"):
        model.generate(10**12, ff=0.2, **SHORT)
    assert list(Path().iterdir()) == []
    assert list(model.generate(2, **SHORT).sequences) == before


def test_threads_share_a_model():
    def means(length):
        return model.embed(["MKT" * length, "W"]).mean

    with rt.Model(ESM2, task="embed", **CPU) as model, ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(means, range(1, 9))), list(map(means, range(1, 9)))
        )
        with pytest.raises(TypeError, match="load one in each process"):
            pickle.dumps(model)
