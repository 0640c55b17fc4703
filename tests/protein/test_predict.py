"""rt predict on classifiers as transformers saves them. make_predict_goldens.py made them."""

import csv
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import jobs
from backends import each_name_on_each_backend, on_gpus_in_the_full_tier, options_for
from harness import BOUNDS, DATA, refuse, relative_error, rows_of, succeed
from proteins import ESM2, PROTEINS, SHORT, esm_ids, expected, numbers_of, random_protein, write
from reports import report_of

pytestmark = pytest.mark.tier(sanitized="full")

FOLDER = DATA / "heads-tiny"
SEQUENCE, TOKEN = FOLDER / "esm-sequence", FOLDER / "esm-token"
MODELS = [f"{each}-{level}" for each in ("esm", "esmc", "bert") for level in ("sequence", "token")]
BASES = {
    "esm-sequence-lora": ESM2,
    "esm-token-lora": ESM2,
    "bert-sequence-lora": FOLDER / "bert-sequence",
}
PLACES = ["nucleus", "membrane", "secreted"]
JOB = ["predict", PROTEINS, "--precision", "f32", "--threads", 1, "--model"]


def table(model, *arguments):
    return rows_of(succeed(*JOB, model, *arguments).stdout)


def values_of(rows, count=3):
    return np.array([[*row.values()][-count:] for row in rows], float)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def changed(model=SEQUENCE, change=lambda tensors: tensors, **settings):
    """A copy in the folder "model". A setting of None is left out."""
    shutil.copytree(model, "model", dirs_exist_ok=True)
    save_file(change(load_file(model / "model.safetensors")), "model/model.safetensors")
    config = json.loads((model / "config.json").read_text()) | settings
    config = {key: each for key, each in config.items() if settings.get(key, 0) is not None}
    Path("model/config.json").write_text(json.dumps(config))
    return "model"


def with_one_output(tensors):
    return {name: each[:1] if "out_proj" in name else each for name, each in tensors.items()}


def assert_logits(name, *model, **options):
    Path("all.fasta").write_text(PROTEINS.read_text() + (FOLDER / "peptides.fasta").read_text())
    right = np.concatenate([expected(FOLDER / name)[key] for key in ("logits", "peptides")])
    for precision, bound in BOUNDS.items():
        job = ["predict", "all.fasta", "--logits", "--precision", precision, "--model", *model]
        found = rows_of(succeed(*job, "--threads", 1, **options).stdout)
        assert relative_error(values_of(found), right) < bound


@each_name_on_each_backend(MODELS, list(MODELS)[:2])
def test_each_head_gives_transformers_logits(name, backend):
    options = options_for(backend)
    assert_logits(name, FOLDER / name, **options)
    report = report_of("predict", write({"p": SHORT}), "--model", FOLDER / name, **options)
    assert (report["backend"], report["expansions"]) == (backend, 0)


@on_gpus_in_the_full_tier
@pytest.mark.parametrize("name", BASES)
def test_an_adapter_s_head_gives_peft_s_logits(name, backend):
    assert_logits(name, BASES[name], "--lora", FOLDER / name, **options_for(backend))


def test_an_adapter_takes_its_labels_from_a_config_beside_it_and_cannot_score():
    shutil.copytree(FOLDER / "esm-sequence-lora", "lora")
    assert list(table("lora", "--base", ESM2)[0])[1:] == ["label", *(f"LABEL_{i}" for i in "012")]
    config = {"id2label": dict(enumerate("abc")), "problem_type": "regression"}
    Path("lora/config.json").write_text(json.dumps(config))
    found = table("lora", "--base", ESM2)
    assert list(found[0]) == ["id", *"abc"]
    assert relative_error(values_of(found), expected(FOLDER / "esm-sequence-lora")["logits"]) < 1e-4
    for task in "score", "logits":
        refuse(2, "cannot score", task, "--sequence", SHORT, "--model", ESM2, "--lora", "lora")


def test_an_adapter_s_head_with_a_layer_of_its_own_is_refused():
    path = Path(shutil.copytree(FOLDER / "esm-sequence-lora", "lora"), "adapter_model.safetensors")
    layer = {"base_model.model.classifier.middle.weight": np.eye(4, dtype=np.float32)}
    save_file(load_file(path) | layer, path)
    refuse(2, "'classifier.middle.weight' has no place", *JOB, ESM2, "--lora", "lora")


def test_an_adapter_with_no_task_goes_by_the_class_that_it_records():
    shutil.copytree(FOLDER / "esm-sequence-lora", "lora")
    right, path = table(ESM2, "--lora", "lora"), Path("lora/adapter_config.json")

    def record(name):
        changes = {"task_type": None, "auto_mapping": {"base_model_class": name}}
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    record("EsmForSequenceClassification")
    assert table(ESM2, "--lora", "lora") == right
    record("MyPooler")
    refuse(2, "the architecture MyPooler;", *JOB, ESM2, "--lora", "lora")


def test_a_sequence_gets_its_best_class_and_each_one_s_probability():
    found, right = table(SEQUENCE), softmax(expected(SEQUENCE)["logits"])
    assert list(found[0]) == ["id", "label", *PLACES]
    assert [row["id"] for row in found] == ["short", "single", "long"]
    assert [row["label"] for row in found] == [PLACES[each] for each in right.argmax(1)]
    assert relative_error(values_of(found), right) < 1e-4


def test_a_residue_gets_its_position_and_letter_and_no_special_token_gets_a_row():
    found, right = table(TOKEN), softmax(expected(TOKEN)["logits"])
    assert list(found[0]) == ["id", "position", "residue", "label", "H", "E", "C"]
    assert [(row["id"], int(row["position"]), row["residue"]) for row in found[:24]] == [
        *(("short", at, letter) for at, letter in enumerate(SHORT, 1)),
        ("single", 1, "W"),
    ]
    assert [row["label"] for row in found] == ["HEC"[each] for each in right.argmax(1)]
    assert relative_error(values_of(found), right) < 1e-4


@pytest.mark.parametrize("name", ["nt-v2", "dnabert2", "saprot", "esm1b-hub"])
def test_a_token_of_any_vocabulary_starts_at_its_position(name):
    encoder = DATA / "encoders-tiny" / name
    states = expected(encoder)["rows"]
    weight = np.random.default_rng(0).normal(size=(3, states.shape[1] + 1)).astype("f4")
    head = {"classifier.weight": weight[:, 1:].copy(), "classifier.bias": weight[:, 0].copy()}
    kind = "Bert" if name == "dnabert2" else "Esm"
    changed(encoder, lambda each: each | head, architectures=[f"{kind}ForTokenClassification"])
    job = ["predict", encoder / "in.fasta", "--model", "model", "--logits", "--precision", "f32"]
    found = rows_of(succeed(*job).stdout)
    assert relative_error(values_of(found), states @ weight[:, 1:].T + weight[:, 0]) < 1e-4
    words = (encoder / "in.fasta").read_text().replace(">", "").split()
    sequences = dict(zip(words[::2], words[1::2], strict=True))
    for row in found:
        letters, at = sequences[row["id"]], int(row["position"]) - 1
        at *= 2 if name == "saprot" and not letters.isupper() else 1
        token = row["residue"].rstrip("#").replace("[UNK]", "N")
        assert letters[at:].upper().startswith(token.upper()), row


def test_several_labels_get_a_sigmoid_each_and_all_over_a_half_are_named():
    logits = expected(TOKEN)["logits"]
    found = table(changed(TOKEN, problem_type="multi_label_classification"))
    assert relative_error(values_of(found), 1 / (1 + np.exp(-logits))) < 1e-4
    right = [";".join(np.array(["H", "E", "C"])[row > 0]) for row in logits]
    assert [row["label"] for row in found] == right
    assert {each.count(";") for each in right} > {0}
    assert table(TOKEN, "--problem-type", "multi_label_classification") == found


def test_a_regressor_gives_raw_values_and_no_label():
    logits = expected(SEQUENCE)["logits"]
    found = table(changed(problem_type="regression"))
    assert list(found[0]) == ["id", *PLACES]
    assert relative_error(values_of(found), logits) < 1e-4
    # The three names are not those of a head with one output.
    found = table(changed(change=with_one_output))
    assert list(found[0]) == ["id", "LABEL_0"]
    assert relative_error(values_of(found, 1), logits[:, :1]) < 1e-4
    refuse(2, "softmax is always 1", *JOB, "model", "--problem-type", "single_label_classification")


def test_labels_can_be_given_and_stay_text():
    succeed(*JOB, SEQUENCE, "--labels", "=A1, cell wall ,c", "-o", "out.csv")
    assert Path("out.csv").read_text().startswith("id,label,'=A1,cell wall,c\n")
    names = ['a,"b"', "tab\there", "é/.."]
    succeed(*JOB, changed(id2label=dict(enumerate(names))), "-o", "names.csv")
    with Path("names.csv").open() as file:
        assert next(csv.reader(file))[2:] == ['a,"b"', "tab here", "é/.."]
    succeed(*JOB, "model", "-o", "names.h5")
    with h5py.File("names.h5") as file:
        assert len(file) == 5


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("expected 3 names", ["--labels", "a,b"]),
        ("name 2 is empty", ["--labels", "a,,c"]),
        ("two columns would be named 'a'", ["--labels", "a,b,a"]),
        ("two columns would be named 'label'", ["--labels", "a,b,label"]),
        ("reads a whole sequence at once", ["--long", "window"]),
        ("only --head gives FASTA", ["--format", "fasta"]),
        ("promises another format", ["-o", "out.fasta"]),
    ],
)
def test_bad_options_are_refused(words, arguments):
    refuse(2, words, *JOB, SEQUENCE, *arguments)


def test_every_format_holds_the_same_table():
    found = table(TOKEN)
    right = values_of(found).astype(np.float32)
    for name in "out.npy", "out.h5":
        succeed(*JOB, TOKEN, "-o", name)
    assert np.array_equal(np.load("out.npy"), right)
    assert Path("out.ids.txt").read_text().splitlines() == [
        "\t".join([*row.values()][:4]) for row in found
    ]
    with h5py.File("out.h5") as file:
        assert np.array_equal(np.transpose([file[name][:] for name in "HEC"]), right)
        assert file["position"][:].tolist() == [int(row["position"]) for row in found]


def test_token_ids_each_get_a_row():
    job = ["predict", "--logits", "--precision", "f32", "--tokens", *esm_ids(SHORT), "--model"]
    found = rows_of(succeed(*job, TOKEN).stdout)
    assert [row["residue"] for row in found] == ["<cls>", *SHORT, "<eos>"]
    assert relative_error(values_of(found[1:-1]), expected(TOKEN)["logits"][:23]) < 1e-4
    found = rows_of(succeed(*job, SEQUENCE).stdout)
    assert relative_error(values_of(found), expected(SEQUENCE)["logits"][:1]) < 1e-4


def test_windows_give_the_head_the_rows_that_embed_stitches():
    windows = ["--long", "window", "--max-length", 30]
    job = ["embed", *JOB[1:], TOKEN, "--include", "per_tok", *windows]
    head = load_file(TOKEN / "model.safetensors")
    right = numbers_of(succeed(*job).stdout, skip=2) @ head["classifier.weight"].T
    found = table(TOKEN, "--logits", *windows)
    assert relative_error(values_of(found), right + head["classifier.bias"]) < 1e-4
    assert [[*row.values()][:3] for row in found] == [[*row.values()][:3] for row in table(TOKEN)]


@pytest.mark.parametrize("model", [SEQUENCE, TOKEN])
def test_a_protein_s_bytes_are_the_same_alone_and_in_any_batch(model):
    lengths = [1, 2, 63, 200, 5, 5, 31, *[3] * 20]
    write({f"p{i}": random_protein(length, i % 5) for i, length in enumerate(lengths)})
    job = ["predict", "in.fasta", "--model", model, "--threads", 1, "--batch"]
    assert succeed(*job, 1).stdout == succeed(*job, 100).stdout == succeed(*job, 4096).stdout


def test_a_sequence_s_head_needs_only_its_first_row_in_the_last_block():
    def flops(model):
        report = report_of("predict", write({"p": "A" * 98}), "--model", model)
        return report["flops"]

    tokens, square = 100, 32 * 32
    attention = 4 * tokens * tokens * 32
    first_block = 2 * tokens * 6 * square + attention
    assert flops(SEQUENCE) == first_block + 2 * tokens * 2 * square + 2 * (5 * square + 3 * 32)


def test_a_job_resumes_and_not_with_other_labels():
    job = [*jobs.classes("esm-token"), "--batch", 1, "--threads", 1, "--quiet"]
    succeed(*job, "-o", "whole.tsv")
    jobs.interrupt([*job, "-o", "out.tsv", *jobs.EAGER], 9)
    assert jobs.saved_records("out.tsv.rt-spool.state") > 0
    refuse(2, "cannot resume", *job, "-o", "out.tsv", "--resume", "--labels", "a,b,c")
    succeed(*job, "-o", "out.tsv", "--resume")
    assert Path("out.tsv").read_text() == Path("whole.tsv").read_text()


def without(part):
    return lambda tensors: {name: each for name, each in tensors.items() if part not in name}


def adding(name, *shape):
    return lambda tensors: tensors | {name: np.ones(shape, np.float32)}


FAULTS = {
    "the architecture EsmForMeanPooling;": {"architectures": ["EsmForMeanPooling"]},
    "the architecture EsmForMaskedLM;": {"architectures": ["EsmForMaskedLM"]},
    "no 'architectures'": {"architectures": None},
    "'classifier.weight' is missing": {"architectures": ["EsmForTokenClassification"]},
    "'classifier.dense.bias' is missing": {"change": without("classifier.dense.bias")},
    "'classifier.dense.weight' has a shape": {"change": adding("classifier.dense.weight", 32, 64)},
    "'classifier.norm.weight' has no place": {"change": adding("classifier.norm.weight", 32)},
    "problem_type is 'ranking'": {"problem_type": "ranking"},
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_head_that_rt_cannot_run_is_refused_by_name_and_its_encoder_still_embeds(words):
    model = changed(**FAULTS[words])
    refuse(2, words, *JOB, model)
    embed = ["embed", *JOB[1:]]
    assert succeed(*embed, model).stdout == succeed(*embed, SEQUENCE).stdout


def test_a_head_of_another_width_is_refused():
    refuse(2, "has a shape", *JOB, changed(TOKEN, adding("classifier.weight", 3, 64)))


def test_a_language_model_cannot_predict():
    refuse(2, "this EsmForMaskedLM has no classifier", *JOB, ESM2)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("task", ["score", "logits"])
def test_a_classifier_cannot_score(name, task):
    refuse(2, "cannot score", task, "--sequence", SHORT, "--model", FOLDER / name)


def test_a_sequence_past_the_position_table_is_named():
    job = ["predict", write({"p": "A" * 142}), "--model", FOLDER / "bert-sequence"]
    refuse(2, "'p' has over 141 residues", *job, "--strict")
    assert len(rows_of(succeed(*job, "--long", "truncate").stdout)) == 1
