"""Whatever changes a model's results is part of its identity, and not only its weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import genolewm
import jobs
from harness import refuse, run, succeed
from proteins import ESM2, ESM_TOKENS, ESMC, ORIGINAL, changed_model
from torch_files import save
from training import train


def carbon():
    shutil.copytree(jobs.CARBON, "model")
    return jobs.dna(), "dna_config.json", lambda path: path.write_text('{"k":6,"dna_start_id":4}')


def contact_head():
    shutil.copytree(ORIGINAL, "model")
    head = {"weight": np.ones((1, 4), "f4"), "bias": np.ones(1, "f4")}
    contents = {"model": {f"contact_head.regression.{key}": each for key, each in head.items()}}
    return jobs.proteins(), "esm2_tiny-contact-regression.pt", lambda path: save(contents, path)


def vocabulary():
    shutil.copytree(ESM2, "model")
    tokens = [*ESM_TOKENS[:4], "A", "L", *ESM_TOKENS[6:]]
    return jobs.proteins(), "vocab.txt", lambda path: path.write_text("\n".join(tokens))


def shard(job, index, count=2, ending="tsv"):
    job = [*job[: job.index("--model") + 1], "model", *job[job.index("--model") + 2 :]]
    succeed(*job, "--shard", f"{index}/{count}", "-o", f"{index}.{ending}")


@pytest.mark.parametrize("case", [carbon, contact_head, vocabulary])
def test_shards_of_models_that_differ_in_a_small_file_do_not_merge(case):
    job, name, change = case()
    shard(job, 0)
    change(Path("model", name))
    shard(job, 1)
    refuse(2, "its model has another vocabulary, contact", "merge", "0.tsv", "1.tsv", "-o", "a.tsv")


def make_older(path):
    provenance = jobs.provenance(path)
    del provenance["job"]["model_extras_sha256"]
    provenance["job"].pop("model_correction", None)
    Path(f"{path}.rt.json").write_text(json.dumps(provenance))


@pytest.mark.parametrize("older", [0, 1])
def test_a_shard_that_does_not_record_them_merges_but_excuses_no_other(older):
    job, name, change = carbon()
    for index in range(3):
        shard(job, index, 3)
    make_older(f"{older}.tsv")
    merge = ["merge", "0.tsv", "1.tsv", "2.tsv", "-o"]
    succeed(*merge, "a.tsv")
    change(Path("model", name))
    shard(job, 2, 3)
    refuse(2, "its model has another vocabulary, contact", *merge, "b.tsv")


def with_head(factor):
    name = "esm.embeddings.word_embeddings.weight"
    changed_model(lambda tensors: tensors | {"lm_head.decoder.weight": factor * tensors[name]})
    return jobs.every_mutant()


def reordered():
    job, name, change = vocabulary()
    change(Path("model", name))
    return job


def without_key():
    changed_model(token_dropout=None)
    return jobs.proteins()


def with_config(folder, job, **settings):
    path = Path(shutil.copytree(folder, "model"), "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return job()


def under_genolewm():
    job = with_config(jobs.CARBON, jobs.surprises, rope_scaling={"rope_theta": 9})
    Path("model").rename("carbon")
    shutil.copytree(genolewm.FOLDER, "model")
    return [*job, "--carbon", "carbon"]


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: with_head(1), None),
        (lambda: with_head(2), "ignored its own output matrix"),
        (reordered, "ignored its vocabulary"),
        (without_key, "gave its missing config keys other defaults"),
        (lambda: with_config(ESMC, jobs.proteins), None),
        (
            lambda: with_config(ESMC, jobs.proteins, rope_parameters={"rope_theta": 9}),
            "ignored its RoPE",
        ),
        (
            lambda: with_config(jobs.CARBON, jobs.dna, rope_scaling={"rope_theta": 9}),
            "ignored its RoPE",
        ),
        (under_genolewm, "ignored its Carbon's RoPE base"),
        (
            lambda: with_config(
                jobs.CARBON / "../untied", jobs.continuations, tie_word_embeddings=True
            ),
            "ignored its own output matrix",
        ),
    ],
)
def test_what_the_first_release_made_with_a_model_that_it_misread_is_not_mixed_in(make, fault):
    job = make()
    for index in range(2):
        shard(job, index, ending="txt")
    make_older("0.txt")
    done = run("merge", "0.txt", "1.txt", "-o", "a.txt")
    assert done.returncode == (2 if fault else 0)
    assert fault is None or f"rt 0.1.0 ran this model wrongly, as it {fault}" in done.stderr


def test_trained_weights_carry_their_config():
    train("cfdna", "run", "--steps", 1)
    shutil.copy("run/model.safetensors", "alone.safetensors")
    assert succeed("logits", "--model", "alone.safetensors").stdout == (
        succeed("logits", "--model", "run").stdout
    )


def test_random_weights_are_called_so():
    job = ["logits", "--model", "random:esm2-8m", "--sequence", "MK"]
    assert "random:esm2-8m has random weights" in succeed(*job, "--quiet").stderr
    assert "random weights" not in train("cfdna", "run", "--steps", 1).stderr
