"""Quantisation on trained weights, whose outliers random ones lack; and int4's memory."""

import json
import random
import re
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import proteins
from harness import ONLINE, ROOT, command, output_of, pulled, reads, succeed

pytestmark = pytest.mark.tier("full")

# Human ubiquitin, hen lysozyme and human haemoglobin's alpha chain
SEQUENCES = {
    "ubiquitin": "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG",
    "lysozyme": "KVFGRCELAAAMKRHGLDNYRGYSLGNWVCAAKFESNFNTQATNRNTDGSTDYGILQINSRWWCNDGRTPGSRNLCNIPCS"
    "ALLSSDITASVNCAKKIVSDGNGMNAWVAWRNRCKGTDVQAWIRGCRL",
    "haemoglobin": "MVLSPADKTNVKAAWGKVGAHAGEYGAEALERMFLSFPTTKTYFPHFDLSHGSAQVKGHGKKVADALTNAVAHVDDMP"
    "NALSALSDLHAHKLRVDPVNFKLLSHCLLVTLAAHLPAEFTPAVHASLDKFLASVSTVLTSKYR",
}


def quality(*job):
    """In int8. int4's figures are printed beside them."""
    found = {
        each: json.loads(succeed("bench", "quality", *job, "--precision", each, "--json").stdout)
        for each in ("int8", "int4")
    }
    print(*found.values(), sep="\n")
    return found["int8"]


def token_file(inputs):
    Path("tokens.txt").write_text("".join(",".join(map(str, each)) + "\n" for each in inputs))
    return ["--token-file", "tokens.txt"]


def english(name):
    """The licence's first 1,024 tokens, in four pieces."""
    fetch = f"import huggingface_hub as h; print(h.hf_hub_download('{name}', 'tokenizer.json'))"
    environment = ONLINE | {"HF_HUB_CACHE": str(ROOT / "build/hub"), "HF_HUB_OFFLINE": "0"}
    tokenizer = Tokenizer.from_file(output_of(sys.executable, "-c", fetch, env=environment).strip())
    tokens = tokenizer.encode(" ".join((ROOT / "LICENSE").read_text().split())).ids
    assert len(set(tokens)) > 300
    pieces = [tokens[first : first + 256] for first in range(0, 1024, 256)]
    return ["--model", pulled(name), *token_file(pieces)]


def test_the_demo_model_keeps_its_probabilities_on_its_own_reads():
    made = reads("-n", 32, "--length", 165, "--seed", 1, "--precision", "f32")
    inputs = [[18, 35, 52, 4, *map("ACGT".index, read)] for read in made]
    assert quality("logits", *token_file(inputs))["mean_kl"] < 0.002


def test_smollm2_keeps_its_probabilities():
    assert quality("logits", *english("HuggingFaceTB/SmolLM2-135M-Instruct"))["mean_kl"] < 0.03


def test_t5_small_keeps_its_embeddings():
    assert quality("embed", *english("google-t5/t5-small"))["mean_cosine"] > 0.999


def test_esm2_8m_keeps_its_embeddings_and_its_ranking_of_mutants():
    model = ["--model", pulled("facebook/esm2_t6_8M_UR50D")]
    assert quality("embed", *model, proteins.write(SEQUENCES))["mean_cosine"] > 0.999
    assert quality("score", *model, "--sequence", SEQUENCES["lysozyme"])["spearman"] > 0.99


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_carbon_500m_s_shape_scores_a_variant_in_under_a_gigabyte_in_int4(method):
    bases = "".join(random.Random(1).choices("ACGT", k=20000))
    Path("ref.fa").write_text(f">1\n{bases[:9999]}A{bases[10000:]}\n")
    job = ["score", "--model", "random:carbon-500m", "--precision", "int4", "--method", method]
    job += ["--fasta", "ref.fa", "--variant", "1:10000:A:G"]
    table = output_of("time", "--format=%M", "--output=peak.txt", *command(*job))
    assert re.search(rf"\t{method}\t-?\d", table)
    peak = 1024 * int(Path("peak.txt").read_text())
    print(peak)
    assert peak < 1e9
