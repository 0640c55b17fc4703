"""The help pages, and the list of models."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import BUILD, DATA, TINY, refuse, succeed
from help_pages import commands, families_of, flags_in, help_of
from local_hub import pull

pytestmark = pytest.mark.tier("quick")
SMALL_ESM = "facebook/esm2_t6_8M_UR50D"


def listed(*arguments, **options):
    return json.loads(succeed("models", "--json", *arguments, **options).stdout)["models"]


def test_the_first_page_fits_a_screen_and_has_every_command_and_three_examples():
    text = succeed("--help").stdout
    lines = text.splitlines()
    assert (len(lines) <= 40, max(map(len, lines)) <= 100, "ESM-2" in text) == (True, True, True)
    assert len(re.findall(r"^  rt ", text.split("Examples:")[1], re.MULTILINE)) == 3
    offered = succeed("completion", "answer", input="rt ").stdout.splitlines()[1:]
    assert {name.split()[0] for name in commands()} == {row.split("\t")[0] for row in offered}


def test_global_options_and_backend_settings_have_pages_of_their_own():
    assert {"--conf", "--lora", "--threads"} <= set(flags_in(help_of("options")))
    assert "cpu.isa=" in help_of("backends")
    refuse(2, "did you mean 'help backends'?", "help", "backend")


def test_with_no_model_a_task_has_a_line_for_each_family():
    assert succeed("embed", "in.fasta", "-h").stdout == help_of("embed")
    assert families_of("embed") == ["carbon", "protein", "supercon"]
    assert flags_in(help_of("embed")) == []


def test_a_task_of_one_family_shows_its_options_at_once():
    assert "--multiqc" in flags_in(help_of("qc"))


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (["--model", TINY], "cfdna"),
        (["--model", "random:supercon"], "supercon"),
        (["--set", f"model.path={DATA / 'protein-tiny/esm2-hub'}"], "protein"),
        (["--model", DATA / "adapters/esm-lora", "--base", SMALL_ESM], "protein"),
        (["--model", "HuggingFaceBio/Carbon-500M@main"], "carbon"),
    ],
)
def test_a_model_chooses_its_family_s_options(model, family):
    text = succeed("score", *model, "--help").stdout
    assert (text, f"family {family}:" in text) == (help_of(f"score {family}"), True)


def test_common_options_come_first_and_rare_ones_last():
    flags = flags_in(help_of("generate cfdna"))
    assert set(flags[:4]) == {"--output", "--count", "--format", "--seed"}
    assert flags.index("--length") < flags.index("--shard")


@pytest.mark.parametrize(
    ("family", "inputs"),
    [("protein", {"--sequence", "--mutants"}), ("carbon", {"--vcf", "--variant", "--fasta"})],
)
def test_a_task_s_main_inputs_are_common_options(family, inputs):
    assert inputs <= set(flags_in(help_of(f"score {family}").split("\nOptions:")[0]))


def test_an_option_that_no_bundled_model_takes_asks_for_a_model():
    refuse(2, "--sequence needs a model; give --model", "score", "--sequence", "MK")
    refuse(2, "--vcf needs a model; give --model", "estimate", "score", "--vcf", "in.vcf")


def test_an_unknown_command_points_to_the_help():
    refuse(2, "unknown command 'download'; see 'rt --help'", "download")


@pytest.mark.parametrize(
    ("model", "words"), [("gone/", "not on disk or in the Hub cache"), (TINY, "has no fold")]
)
def test_a_model_that_is_of_no_use_gets_the_reason_and_the_families(model, words):
    text = succeed("fold", "--model", model, "--help").stdout
    assert (words in text, "rhofold" in text) == (True, True)


def test_help_opens_a_cached_model_and_never_asks_the_hub(hub):
    hub.publish({name: (TINY / name).read_bytes() for name in ["config.json", "model.safetensors"]})
    job = ["generate", "--model", hub.name, "--help"]
    assert flags_in(succeed(*job, env=hub.environment()).stdout) == hub.requests == []
    pull(hub)
    hub.requests.clear()
    assert "--allow-short" in succeed(*job, env=hub.environment()).stdout
    assert hub.requests == []


def test_a_model_is_cached_only_when_its_weights_are_there(hub):
    def cached():
        return [each["name"] for each in listed(env=hub.environment()) if each["cached"]]

    repository = hub.home / "hub" / f"models--{SMALL_ESM.replace('/', '--')}"
    snapshot = repository / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    (snapshot / "config.json").write_text("{}")
    assert cached() == []
    (snapshot / "model.safetensors").write_text("weights")
    assert cached() == [SMALL_ESM]
    table = succeed("models", env=hub.environment()).stdout
    assert re.search(rf"^  {SMALL_ESM} +8M +yes +embed score logits train +MIT$", table, re.M)
    assert hub.requests == []


def test_every_family_lists_a_model_and_each_is_in_the_table():
    models, table = listed(), succeed("models").stdout
    plugins = json.loads(succeed("plugins", "--json").stdout)["plugins"]
    families = {each["name"] for each in plugins if each["kind"] == "model"}
    assert {each["family"] for each in models} == families
    assert all(each["tasks"] and (each["name"] or "demo") in table for each in models)


def test_the_bundled_model_s_size_is_its_file_s():
    (demo,) = [each for each in listed() if each["name"] is None]
    weights = load_file(Path(BUILD, "share/rt/cfdna-demo/model.safetensors"))
    assert (demo["parameters"], demo["cached"]) == (sum(map(np.size, weights.values())), None)
