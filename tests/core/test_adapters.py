"""PEFT adapters: the numbers against peft and NumPy, the ways to name one, and what is refused."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import load_file, save_file

import genolewm
import variants
from backends import each_name_on_each_backend, options_for
from harness import BOUNDS, DATA, logits, refuse, relative_error, succeed
from local_hub import files_in, pull
from proteins import ESM2, PROTEINS, changed_model, numbers_of

pytestmark = pytest.mark.tier("quick")

FOLDER = DATA / "adapters"
PEFT = load_file(FOLDER / "peft.expected")
NAMES = sorted(path.name for path in FOLDER.iterdir() if path.is_dir())
LLAMA = variants.FOLDER / "untied"
BASES = {"esm": ESM2, "llama": LLAMA}
LORA = FOLDER / "esm-lora"
JOB = ["embed", PROTEINS, "--quiet"]
QUERY = "base_model.model.esm.encoder.layer.0.attention.self.query"


def error_from_peft(name, *arguments, **options):
    tokens = PEFT[f"{name}.tokens"]
    model = ["--model", BASES[name.split("-")[0]], *arguments]
    if name != "esm-embeddings":
        return relative_error(logits(tokens, *model, **options)[:, :64], PEFT[f"{name}.logits"])
    job = ["embed", "--include", "per_tok", "--tokens", ",".join(map(str, tokens))]
    found = numbers_of(succeed(*job, *model, **options).stdout, skip=2)
    return relative_error(found, PEFT[f"{name}.rows"])


def changed(change=None, source=LORA, name="adapter", **settings):
    folder = Path(shutil.copytree(source, name, dirs_exist_ok=True))
    config, weights = folder / "adapter_config.json", folder / "adapter_model.safetensors"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings, default=str))
    if change:
        save_file(change(load_file(weights)), weights)
    return name


def renamed(old, new):
    return lambda tensors: {re.sub(old, new, name): each for name, each in tensors.items()}


def without(part):
    return lambda tensors: {name: each for name, each in tensors.items() if part not in name}


def adding(name, *shape, dtype="f4"):
    return lambda tensors: tensors | {name: np.ones(shape, dtype)}


def embedded(*arguments, **options):
    return succeed(*JOB, *arguments, **options).stdout


@pytest.fixture(scope="module")
def adapted():
    return embedded("--model", ESM2, "--lora", LORA)


# The numbers


@each_name_on_each_backend(NAMES, NAMES[:1])
@pytest.mark.parametrize("precision", BOUNDS)
def test_each_kind_of_adapter_matches_peft(name, precision, backend):
    job = ["--lora", FOLDER / name, "--precision", precision]
    assert error_from_peft(name, *job, **options_for(backend)) < BOUNDS[precision]


@pytest.mark.parametrize("name", NAMES)
def test_in_int8_an_adapter_stays_near_peft_and_its_base_is_far(name):
    assert error_from_peft(name, "--lora", FOLDER / name, "--precision", "int8") < 0.05
    assert error_from_peft(name, "--precision", "int8") > 0.2


def wide_llama(tensors, name):
    Path(name).mkdir()
    save_file(tensors, f"{name}/model.safetensors")
    sizes = {"hidden_size": 200, "intermediate_size": 1100, "num_hidden_layers": 1}
    config = json.loads((LLAMA / "config.json").read_text()) | sizes
    Path(name, "config.json").write_text(json.dumps(config))
    shutil.copy(LLAMA / "dna_config.json", name)
    return name


def write_wide_models(is_dora):
    """Rows span several tiles and pieces, and the table is read in chunks that split its rows.

    The factors are small whole numbers over 64, so that the sum W + sBA is rounded only once.
    """
    random = np.random.default_rng(0)
    base, merged, factors = {}, {}, {}
    for name, stored in sorted(deserialize((LLAMA / "model.safetensors").read_bytes())):
        shape = [{16: 200, 20: 1100}.get(extent, extent) for extent in stored["shape"]]
        if "self_attn" in name:
            shape = [200, 16] if "o_proj" in name else [16, 200]
        if re.search(r"layers\.[12]", name):
            continue
        base[name] = merged[name] = random.normal(len(shape) == 1, 0.07, shape).astype("f4")
        if len(shape) == 1:
            continue
        module = f"base_model.model.{name.removesuffix('.weight')}"
        a, b = (random.integers(-7, 8, size) / 64 for size in [(5, shape[1]), (shape[0], 5)])
        factors[f"{module}.lora_A.weight"] = a.astype("f2" if "up_proj" in name else "f4")
        factors[f"{module}.lora_B.weight"] = b.astype("f4")
        whole = base[name] + 2 * b @ a
        if is_dora:
            lengths = factors[f"{module}.lora_magnitude_vector"] = random.random(shape[0], "f4") + 1
            whole *= (lengths / np.linalg.norm(whole, axis=1))[:, None]
        merged[name] = whole.astype("f4")
    changed(lambda _: factors, lora_alpha=10, alpha_pattern={}, use_dora=is_dora)
    return ["--model", wide_llama(base, "base"), "--lora", "adapter"], wide_llama(merged, "merged")


SPLIT_ROWS = [1310, 2621, 3932, 7]


def test_an_adapter_is_merged_before_any_rounding():
    both, merged = write_wide_models(is_dora=False)
    for precision in "f32", "bf16", "int8", "int4":
        found = logits(SPLIT_ROWS, *both, "--precision", precision)
        assert (found == logits(SPLIT_ROWS, "--model", merged, "--precision", precision)).all()


def test_dora_scales_whole_rows_however_they_are_read_and_whatever_the_threads():
    both, merged = write_wide_models(is_dora=True)
    one, three = (logits(SPLIT_ROWS, *both, "--precision", "f32", "--threads", n) for n in (1, 3))
    assert (one == three).all()
    assert relative_error(one, logits(SPLIT_ROWS, "--model", merged, "--precision", "f32")) < 1e-5


def test_a_tied_output_matrix_whose_embeddings_are_adapted_gives_no_logits():
    job = ["logits", "--sequence", "MK", "--model", ESM2, "--lora", FOLDER / "esm-embeddings"]
    refuse(2, "word_embeddings.weight', which is also the output matrix", *job)


@pytest.mark.parametrize(
    "key",
    [
        r"layer\.(?:0|7)\..*?query",
        r"^esm\.\w+\.layer\.[^1-9]{1,2}\.[a-z.]+\.query$",
        r"[\d]\.attention\.self\.value|0.attention.self.qu?er[xy]",
        r"((\w+\.){2}){2,}(key|[]q-v]alue){0,1}(query)*",
    ],
)
def test_alpha_s_patterns_match_as_python_s_do(key):
    modules = [
        name[17:].split(".lora_A")[0] for name in load_file(LORA / "adapter_model.safetensors")
    ]
    spelt_out = {name: 20 for name in modules if re.match(rf"(.*\.)?({key})$", name)}
    found, expected, unmatched = (
        embedded("--model", ESM2, "--lora", changed(alpha_pattern=each))
        for each in ({key: 20}, spelt_out, {})
    )
    assert found == expected != unmatched


# Spellings


@pytest.mark.parametrize(
    "change",
    [
        renamed(r"\.esm\.", "."),
        renamed(r"^base_model\.model\.", ""),
        renamed(r"(lora_[AB])", r"\1.default"),
        renamed("norm_after.weight", "norm_after.modules_to_save.default.weight"),
        adding("base_model.model.esm.encoder.emb_layer_norm_after.original_module.weight", 48),
        adding("base_model.model.classifier.out_proj.weight", 2, 48),
    ],
)
def test_other_spellings_give_the_same_bytes(change, adapted):
    assert embedded("--model", ESM2, "--lora", changed(change)) == adapted


def test_a_bare_encoder_takes_an_adapter_that_has_a_prefix(adapted):
    base = changed_model(lambda tensors: renamed(r"^esm\.", "")(without("lm_head")(tensors)))
    assert embedded("--model", base, "--lora", changed(without("lm_head"))) == adapted


# The ways in


def test_an_adapter_as_the_model_takes_the_base_that_it_names_and_says_so(adapted):
    changed(base_model_name_or_path=ESM2)
    for words in ["--model", "adapter/"], ["--lora", "adapter"]:
        done = succeed(*JOB, *words)
        assert done.stdout == adapted
        assert f"taking the base that the adapter names, {ESM2}" in done.stderr
    assert embedded("--model", "adapter/adapter_model.safetensors") == adapted


def test_a_base_that_has_moved_is_asked_for(adapted):
    refuse(2, "if it has moved, give it with --base", *JOB, "--model", LORA)
    refuse(2, "names no base", *JOB, "--model", changed(base_model_name_or_path=None))
    done = succeed(*JOB, "--model", LORA, "--base", ESM2)
    assert done.stdout == adapted
    assert "warning" not in done.stderr


def test_an_adapter_beside_its_base_is_merged(adapted):
    changed(name=changed_model())
    for model in "model", "model/model.safetensors":
        assert embedded("--model", model) == adapted
    assert embedded("--model", "model", "--lora", "model") == adapted
    refuse(2, "has an adapter of its own", *JOB, "--model", "model", "--lora", LORA)
    Path("model/adapter_model.safetensors").unlink()
    refuse(2, "neither adapter_model.safetensors nor", *JOB, "--model", "model")


def test_an_ini_file_names_them(adapted):
    for keys in f"path = {ESM2}\nlora = {LORA}", f"path = {LORA}\nbase = {ESM2}":
        Path("rt.ini").write_text(f"[model]\n{keys}\n")
        assert embedded("--conf", "rt.ini") == adapted


def test_estimate_and_bench_load_the_adapter():
    job = ["embed", PROTEINS, "--model", LORA, "--base", ESM2, "--json"]
    succeed("estimate", *job)
    report = json.loads(succeed("bench", *job, "--timing-only", "--runs", 1).stdout)
    assert (report["adapter"], report["base"]) == (str(LORA), str(ESM2))
    job = ["logits", "--sequence", "MK", "--model", ESM2, "--lora", FOLDER / "esm-embeddings"]
    refuse(2, "which is also the output matrix", "estimate", *job)


def test_an_adapter_and_its_base_are_pulled_and_then_run_offline(hub, adapted):
    hub.publish(files_in(ESM2), "v1")
    own = files_in(Path(changed(base_model_name_or_path=hub.name, revision="v1")))
    snapshot = hub.publish(own | {"optimizer.pt": b"x", "head.pt": b"x"})
    assert pull(hub).stdout == f"{snapshot}\n"
    assert files_in(snapshot) == own
    offline = hub.environment(HF_HUB_OFFLINE=1)
    for words in ["--model", hub.name], ["--model", f"{hub.name}@v1", "--lora", hub.name]:
        done = succeed(*JOB, *words, env=offline)
        assert done.stdout == adapted
        assert "warning" not in done.stderr


def test_an_adapter_beside_its_base_is_pulled_with_it(hub, adapted):
    hub.publish(files_in(ESM2) | files_in(LORA))
    assert embedded("--model", hub.name, env=hub.environment()) == adapted


def test_a_base_that_cannot_be_compared_gets_a_notice():
    done = succeed(*JOB, "--model", ESM2, "--lora", changed(base_model_name_or_path="lab/other"))
    assert "trained on lab/other, and rt cannot tell whether" in done.stderr


def test_a_base_of_another_name_gets_a_warning(hub):
    hub.publish(files_in(ESM2))
    for named, given in [
        ({"base_model_name_or_path": "lab/other"}, hub.name),
        ({"base_model_name_or_path": hub.name, "revision": "a" * 40}, hub.name),
        ({"base_model_name_or_path": changed_model()}, ESM2),
    ]:
        done = succeed(*JOB, "--model", given, "--lora", changed(**named), env=hub.environment())
        assert f"was trained on {named['base_model_name_or_path']}" in done.stderr


def test_the_carbon_under_genolewm_takes_an_adapter_with_a_warning():
    genolewm.write_inputs()
    module = "base_model.model.model.layers.0.self_attn.v_proj"
    shapes = dict(deserialize((variants.FOLDER / "tied/model.safetensors").read_bytes()))
    outputs, inputs = shapes[f"{module[17:]}.weight"]["shape"]
    factors = adding(f"{module}.lora_B.weight", outputs, 1)({})
    factors = adding(f"{module}.lora_A.weight", 1, inputs)(factors)
    changed(lambda _: factors, base_model_name_or_path=variants.FOLDER / "tied")
    done = succeed(*genolewm.SCORE, "--carbon", "adapter", "--format", "tsv")
    assert "warning: " in done.stderr.split("an adapter is merged into it")[0].splitlines()[-1]
    assert done.stdout != succeed(*genolewm.SCORE, "--format", "tsv").stdout
    job = [*genolewm.SCORE, "--lora", "adapter"]
    refuse(2, "give the adapter in place of that part", *job)


# Identity


def test_shards_merge_only_if_their_adapters_compute_the_same():
    job = [*JOB, "--model", ESM2, "--shard"]
    succeed(*job, "0/2", "--lora", LORA, "-o", "0.tsv")
    succeed(*job, "1/2", "--lora", changed(base_model_name_or_path="/else"), "-o", "1.tsv")
    succeed("merge", "0.tsv", "1.tsv")
    Path("labelled").mkdir()
    Path("labelled/config.json").write_text('{"id2label": {"0": "soluble"}}')
    for other in [
        [],
        ["--lora", changed(name="scaled", lora_alpha=5)],
        ["--lora", changed(adding(f"{QUERY}.lora_B.weight", 48, 3), name="trained")],
        ["--lora", changed(name="labelled")],
    ]:
        succeed(*job, "1/2", *other, "-o", "1.tsv")
        refuse(2, "its model has other weights", "merge", "0.tsv", "1.tsv")


def test_the_variant_cache_keeps_adapters_apart():
    shutil.copy(variants.FOLDER / "genome.fasta", "ref.fa")
    variants.write_vcf([variants.EXPECTED["variants"][0]["variant"]])
    job = [*variants.JOB, "--model", LLAMA, "--window-size", 120, "--format", "tsv"]
    adapters = [[], ["--lora", FOLDER / "llama-lora"], ["--lora", FOLDER / "llama-dora"]]
    cached = [succeed(*job, *each, "--cache", "cache").stdout for each in adapters]
    assert cached == [succeed(*job, *each).stdout for each in adapters]
    assert len(set(cached)) == len(adapters)


@pytest.mark.parametrize(
    "name", ["adapter_config.json", "adapter_model.safetensors", "config.json"]
)
def test_an_output_replaces_no_file_of_the_adapter(name):
    shutil.copy(ESM2 / "config.json", changed())
    job = [*JOB, "--model", ESM2, "--lora", "adapter", "--format", "tsv"]
    refuse(2, "the output would replace the model", *job, "-o", f"adapter/{name}")


# What is refused


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (renamed(r"layer\.1(.*lora_)", r"layer.2\1"), "for another base: it changes 'esm.encoder"),
        (adding(f"{QUERY}.lora_A.weight", 3, 64), "query.weight' to be [48, 64], and in"),
        (without("query.lora_B"), "query.lora_B.weight' is missing"),
        (without("query.lora_A"), "query.lora_B.weight' has no place in an adapter"),
        (adding(f"{QUERY}.lora_B.weight", 48, 4), "has shape [48, 4]; expected [48, 3]"),
        (adding(f"{QUERY}.lora_A.weight", 3, 48, 1), "are not matrices"),
        (adding(f"{QUERY}.lora_A.weight", 0, 48), "are not matrices"),
        (adding(f"{QUERY}.lora_A.weight", 3, 48, dtype="i1"), "expected F32, F16 or BF16"),
        (adding(f"{QUERY}.lora_magnitude_vector", 48), "has no place in an adapter"),
        (adding(f"{QUERY}.lora_A.default.weight", 3, 48), "is there twice"),
        (adding("base_model.model.esm.gate.weight", 48), "'esm.gate.weight' has no place"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(change, words):
    refuse(2, words, *JOB, "--model", ESM2, "--lora", changed(change))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"peft_type": "IA3"}, "adapter/adapter_config.json: peft_type is IA3"),
        ({"fan_in_fan_out": True}, "does not implement 'fan_in_fan_out'"),
        ({"layer_replication": [[0, 2]]}, "does not implement 'layer_replication'"),
        ({"trainable_token_indices": [3]}, "does not implement 'trainable_token_indices'"),
        ({"target_parameters": ["w"]}, "does not implement 'target_parameters'"),
        ({"alora_invocation_tokens": [3]}, "does not implement 'alora_invocation_tokens'"),
        *(
            ({"init_lora_weights": each}, f"'{each}' may have changed the base's weights")
            for each in ("pissa_niter_4", "olora", "corda", "loftq")
        ),
        ({"use_dora": True}, "lora_magnitude_vector' is missing"),
        ({"use_rslora": "no"}, "'use_rslora' must be true or false"),
        ({"lora_alpha": "16"}, "'lora_alpha' must be a number"),
        ({"base_model_name_or_path": "a\x1b[2J"}, "must be one line of text"),
        *(
            ({"alpha_pattern": {each: 1}}, "in alpha_pattern is not a regular expression that")
            for each in ("(?!key).*", r"(a)\1", "a{3,2}", "a)|(b", "[a", "a++", "\\")
        ),
    ],
)
def test_settings_that_cannot_be_merged_are_refused(settings, words):
    refuse(2, words, *JOB, "--model", ESM2, "--lora", changed(**settings))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--model", LLAMA, "--lora", LORA], "the adapter is for another base"),
        (["--model", ESM2, "--lora", ESM2], "not an adapter, as it has no adapter_config.json"),
        (["--model", ESM2, "--base", ESM2], "--base is only for an adapter"),
        (["--base", ESM2], "--base is only for an adapter"),
        (["--model", ESM2, "--lora", LORA, "--base", ESM2], "leave out --base or --model"),
        (["--model", LORA, "--base", LORA], "is an adapter too"),
        (["--model", "random:esm2-8m", "--lora", LORA], "has no weight file of its own"),
    ],
)
def test_names_that_do_not_go_together_are_refused(arguments, words):
    refuse(2, words, *JOB, *arguments)


def test_training_does_not_start_from_an_adapter():
    refuse(2, "training cannot start from an adapter", "train", "--model", ESM2, "--lora", LORA)
