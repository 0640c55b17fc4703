"""The further encoders against their oracles, whose results make_encoder_goldens.py wrote."""

import itertools
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from backends import each_name_on_each_backend, options_for
from estimates import figures
from harness import BOUNDS, DATA, refuse, relative_error, succeed
from proteins import ESM2, embed, expected, ids_of, numbers_of, random_protein, rows, write

pytestmark = pytest.mark.tier("usual")

FOLDER = DATA / "encoders-tiny"
NAMES = sorted(path.stem for path in FOLDER.glob("*.expected"))
SAPROT = FOLDER / "saprot"


def changed(name, change=dict, **settings):
    model = Path(shutil.copytree(FOLDER / name, "model", dirs_exist_ok=True))
    save_file(change(load_file(model / "model.safetensors")), model / "model.safetensors")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | settings))
    return model


@each_name_on_each_backend(NAMES, ["ankh", "dnabert2", "protbert"])
@pytest.mark.parametrize("precision", BOUNDS)
def test_it_matches_its_oracle(name, precision, backend):
    model = FOLDER / name
    right = expected(model)
    jobs = {
        "rows": (["embed", model / "in.fasta", "--include", "per_tok"], 2),
        "means": (["embed", model / "in.fasta", "--layers", "0,1,2"], 1),
        "logits": (["logits", "--tokens", *right.get("tokens", [])], 0),
    }
    for key in right.keys() & jobs.keys():
        job, labels = jobs[key]
        done = succeed(*job, "--model", model, "--precision", precision, **options_for(backend))
        error = relative_error(numbers_of(done.stdout, skip=labels), right[key])
        print(name, precision, key, error)
        assert error < BOUNDS[precision]
        assert "primitives" not in done.stderr


@pytest.mark.parametrize("name", ["esm1v-hub", "esm1b-original", "protbert", "rnafm-copy"])
def test_no_sequence_runs_past_the_position_table(name):
    model = FOLDER / name
    most = 136 if name == "protbert" else 134
    job = ["embed", "--model", model, write({"fits": "A" * most, "over": "A" * (most + 1)})]
    words = "the most that fit in the model's position table; see --long"
    done = succeed(*job)
    assert ids_of(done.stdout) == ["fits"]
    assert f"in.fasta:3: 'over' has over {most} " in done.stderr
    refuse(2, words, *job, "--strict")
    assert ids_of(succeed(*job, "--long", "window").stdout) == ["fits", "over"]
    refuse(2, f"has room for {most}", *job, "--long", "window", "--max-length", most + 1)
    refuse(2, f"at most {most}", "logits", "--model", model, "--sequence", "A" * (most + 1))
    refuse(2, f"at most {most + 2} tokens", *job[:3], "--tokens", *"5" * (most + 3))


def test_dna_is_read_as_six_mers_and_an_n_moves_the_frame():
    words = map("".join, itertools.product("ATCG", repeat=6))
    tokens = ["<unk>", "<pad>", "<mask>", "<cls>", *words, *"ATCGN"]

    def widen(tensors):
        tensors = {name: each for name, each in tensors.items() if "lm_head" not in name}
        table = np.random.default_rng(0).normal(size=(len(tokens), 32)).astype(np.float16)
        return tensors | {"esm.embeddings.word_embeddings.weight": table}

    model = changed("nt-v2", widen, vocab_size=len(tokens))
    (model / "vocab.txt").write_text("\n".join(tokens))
    pieces = ["ACGTAC", "G", "T", "N", "TTGACA", "GGGGGT", "C", "A"]
    job = ["embed", "--model", model, "--include", "per_tok", "--precision", "f32", "--tokens"]
    right = numbers_of(succeed(*job, 3, *map(tokens.index, pieces)).stdout, skip=2)[1:]
    assert (rows("ACGTACGTRuugacaGGGGGTCA", model=model) == right).all()
    by_base = rows("ACGTACGTNTTGACAGGGGGTCA", "--per-base", model=model)
    assert (by_base == right.repeat(list(map(len, pieces)), axis=0)).all()
    (model / "vocab.txt").write_text("\n".join(tokens).replace("GATTAC", "<spare>"))
    refuse(2, "lacks 1 of the 6-mers", "embed", "--model", model, "in.fasta")


def test_per_base_repeats_only_the_rows_of_tokens():
    model = FOLDER / "dnabert2"
    job = ["embed", "--model", model, model / "in.fasta", "--layers", "1,2", "--long", "window"]
    job += ["--max-length", 40, "--include", "mean,per_tok,bos"]
    succeed(*job, "-o", "tokens.h5")
    succeed(*job, "--per-base", "-o", "bases.h5")
    letters = (model / "in.fasta").read_text().split()[1]
    with h5py.File("tokens.h5") as tokens, h5py.File("bases.h5") as bases:
        for layer in "12":
            for kind in ("mean", "bos"):
                assert (tokens[f"long/{kind}/{layer}"][:] == bases[f"long/{kind}/{layer}"][:]).all()
            found = bases[f"long/per_tok/{layer}"][:]
            assert len(found) == len(letters)
            is_new = [True, *(found[1:] != found[:-1]).any(axis=1)]
            assert (found[is_new] == tokens[f"long/per_tok/{layer}"][:]).all()
    refuse(2, "--per-base: this needs --include per_tok", *job[:4], "--per-base")


def test_merges_may_be_strings_and_must_be_of_tokens():
    model = changed("dnabert2")
    job = ["embed", model / "in.fasta", "--model"]
    whole = json.loads((model / "tokenizer.json").read_text())
    whole["model"]["merges"] = list(map(" ".join, whole["model"]["merges"]))
    (model / "tokenizer.json").write_text(json.dumps(whole))
    assert succeed(*job, model).stdout == succeed(*job, FOLDER / "dnabert2").stdout
    whole["model"]["merges"].append("A Z")
    (model / "tokenizer.json").write_text(json.dumps(whole))
    refuse(2, "no tokenizer.json with plain byte-pair merges", *job, model)


def test_states_may_come_from_a_second_fasta_in_any_order():
    paired = embed({"a": "M#Ev\n#pK#", "b": "WcAa"}, model=SAPROT)
    states = write({"b other words": "CA", "spare": "D", "a": "#vpX\n# a remark"}, "3di.fasta")
    apart = embed({"a words": "MEXK", "b": "wa*"}, "--structure", states, model=SAPROT)
    assert apart.stdout == paired.stdout
    assert "3Di" not in apart.stderr + paired.stderr
    job = ["logits", "--model", SAPROT, "--sequence"]
    alone = succeed(*job, "WA", "--structure", write({"x": "CA"}, "one.fasta")).stdout
    assert alone == succeed(*job, write({"b": "WcAa"})).stdout


def test_without_states_saprot_warns():
    done = embed({"a": "MEK"}, model=SAPROT)
    assert done.stdout == embed({"a": "M#E#K#"}, model=SAPROT).stdout
    assert "1 protein has no 3Di states" in done.stderr


@pytest.mark.parametrize(
    ("states", "words"),
    [
        (">b\nDVP\n", "in.fasta:1: 'a' has no record in --structure"),
        (">a\nDV\n", "'a' has 3 residues, but 2 states in --structure"),
        (">a\nDBP\n", "'a' has no 3Di state as character 2"),
        (">a\nDVP\n>a\nDDD\n", "3di.fasta:3: 'a' came before with other states"),
        ("", "3di.fasta: there are no 3Di states in it"),
    ],
)
def test_states_that_do_not_fit_are_named(states, words):
    job = ["embed", write({"a": "MEK"}), "--strict", "--structure", write(states, "3di.fasta")]
    refuse(2, words, *job, "--model", SAPROT)
    refuse(2, "ESM-2 reads no 3Di states", *job, "--model", ESM2)


def test_shards_with_other_states_do_not_merge():
    job = ["embed", "--model", SAPROT, write({"a": "MEK", "b": "WAK"}), "--structure", "3di.fasta"]
    for shard, states in enumerate(["DVP", "DDD"]):
        write({"a": states, "b": states}, "3di.fasta")
        succeed(*job, "--shard", f"{shard}/2", "-o", f"{shard}.tsv")
    refuse(2, "structure", "merge", "0.tsv", "1.tsv", "-o", "all.tsv")


def test_a_bert_of_text_takes_only_token_ids():
    model = changed("protbert")
    (model / "vocab.txt").write_text((model / "vocab.txt").read_text().replace("[PAD]", "the"))
    refuse(2, "has the token 'the'", "embed", "--model", model, write({"p": random_protein(9)}))
    succeed("embed", "--model", model, "--tokens", "2,5,3")


def test_a_beta_of_zero_is_refused():
    beta = {"model.encoder.layer.1.intermediate.bias": np.zeros(1, np.float16)}
    model = changed("rinalmo-copy", lambda tensors: tensors | beta)
    refuse(2, "1.intermediate.bias' is 0", "embed", "--model", model, model / "in.fasta")


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("protbert", {"position_embedding_type": "relative_key"}, "is 'relative_key'"),
        ("protbert", {"model_type": "roberta"}, "model_type is 'roberta'"),
        ("ankh", {"dense_act_fn": "gelu"}, "rt runs only 'gelu_new'"),
        ("amplify", {"rms_norm": False}, "rms_norm is false"),
        ("rnafm-copy", {"codon": True}, "codon is true"),
        ("rnafm-copy", {"model_type": "utrlm"}, "not a model of a family that is installed"),
        ("saprot", {"mask_token_id": 32}, "its vocabulary has the mask at 4"),
    ],
)
def test_a_setting_that_rt_does_not_implement_is_named(name, settings, words):
    model = changed(name, **settings)
    refuse(2, words, "embed", "--model", model, model / "in.fasta")


@pytest.mark.parametrize("name", ["nt-v1", "dnabert2"])
def test_a_model_whose_tokens_join_letters_scores_no_mutants(name):
    refuse(2, "a token for each letter", "score", "--model", FOLDER / name, "--sequence", "ACGT")


def test_esmc_6b_has_its_published_number_of_weights():
    """multimolecule's model card gives 6,351.87 million."""
    job = ["logits", "--model", "random:esmc-6b", "--precision", "f32", "--tokens", 5]
    found = figures(*job, on="card", card={})
    assert found["weight_bytes"] / 4 == pytest.approx(6351.87e6, rel=1e-4)
