"""A model whose tokens have other ids is the same model, and must give the same results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import refuse, succeed
from proteins import ESM2, ESM_TOKENS, PROTEINS, SHORT, T5, changed_model, numbers_of, rows

pytestmark = pytest.mark.tier("quick")

USUAL = [*ESM_TOKENS[:31], "<null_1>", "<mask>"]
SHUFFLED = np.random.default_rng(0).permutation([*USUAL, "<pS>", "<pT>"]).tolist()
EMBED = ["embed", PROTEINS, "--precision", "f32", "--model"]


def model_with(tokens, **settings):
    """The tiny ESM-2, with its rows in that order. A new token has the row of <unk>."""
    order = [USUAL.index(token if token in USUAL else "<unk>") for token in tokens]

    def reorder(tensors):
        names = ["esm.embeddings.word_embeddings.weight", "lm_head.bias"]
        return tensors | {name: tensors[name][order] for name in names}

    usual = {"vocab_size": len(tokens), "mask_token_id": tokens.index("<mask>")}
    return changed_model(reorder, **usual | settings)


def write_lines(tokens, ending="\n"):
    Path("model/vocab.txt").write_bytes(ending.join(tokens).encode())


def write_with_added(tokens):
    write_lines(tokens[:30], "\r\n")
    added = {token: tokens.index(token) for token in tokens[30:]}
    Path("model/added_tokens.json").write_text(json.dumps(added))


def write_tokenizer(tokens):
    vocabulary = {token: index for index, token in enumerate(tokens[:-1])}
    added = [{"id": len(tokens) - 1, "content": tokens[-1]}]
    whole = {"model": {"type": "BPE", "vocab": vocabulary}, "added_tokens": added}
    Path("model/tokenizer.json").write_text(json.dumps(whole))


@pytest.mark.parametrize("write", [write_lines, write_with_added, write_tokenizer])
def test_letters_follow_the_vocabulary(write):
    model = model_with(SHUFFLED)
    write(SHUFFLED)
    for job in (EMBED, ["score", "--sequence", SHORT[:6], "--model"]):
        assert succeed(*job, model).stdout == succeed(*job, ESM2).stdout


@pytest.mark.parametrize("has_vocabulary", [False, True])
def test_ids_and_columns_are_the_model_s_own(has_vocabulary):
    model = model_with(SHUFFLED)
    if has_vocabulary:
        write_lines(SHUFFLED)

    def run(task, tokens, model):
        ids = [tokens.index(token) for token in ("<cls>", "K", "<mask>", "A", "<eos>")]
        return succeed(task, "--model", model, "--tokens", ",".join(map(str, ids))).stdout

    assert run("embed", SHUFFLED, model) == run("embed", USUAL, ESM2)
    found = numbers_of(run("logits", SHUFFLED, model), skip=0)
    right = numbers_of(run("logits", USUAL, ESM2), skip=0)
    assert (found[:, [SHUFFLED.index(token) for token in USUAL]] == right).all()


def test_prott5_follows_its_sentencepiece_model():
    """With A and L swapped in it, each must give what the other did."""

    def first_field(content):
        return b"\n" + bytes([len(content)]) + content

    tokens = ["<pad>", "</s>", "<unk>", *(f"▁{letter}" for letter in "LAGVSREDTIPKFQNYMHWCXBOUZ")]
    score = b"\x15" + bytes(4)
    whole = b"".join(first_field(first_field(token.encode()) + score) for token in tokens)
    path = Path(shutil.copytree(T5, "model"), "spiece.model")
    path.write_bytes(whole)
    assert (rows("MALLK", model="model") == rows("MLAAK", model=T5)).all()
    path.write_bytes(whole[:-1])
    refuse(2, "spiece.model: not a whole SentencePiece model", *EMBED, "model")


def test_labels_follow_the_vocabulary():
    model = model_with(SHUFFLED)
    write_lines(SHUFFLED)
    header = succeed("logits", "--model", model, "--sequence", "MK", "--labels").stdout
    right = [token if token in USUAL else f"<{index}>" for index, token in enumerate(SHUFFLED)]
    assert header.splitlines()[0].split("\t") == right


@pytest.mark.parametrize(
    ("tokens", "listed", "settings", "words"),
    [
        ([*USUAL, "<pS>"], None, {}, "has 34 tokens, not ESM-2's 33"),
        (USUAL, None, {"mask_token_id": 31}, "mask_token_id is 31, but it has no vocab.txt"),
        (USUAL, USUAL, {"mask_token_id": 4}, "is 4, but its vocabulary has <mask> at 32"),
        (USUAL, [each.replace("W", "?") for each in USUAL], {}, "gives 'W' no id of its own"),
        ([*USUAL, "LA"], [*USUAL, "LA"], {}, "has the token 'LA'"),
        (USUAL, [*USUAL, "K"], {}, "the token 'K' has two ids, 15 and 33"),
    ],
)
def test_letters_are_refused_where_their_ids_are_in_doubt(tokens, listed, settings, words):
    model = model_with(tokens, **settings)
    if listed:
        write_lines(listed)
    refuse(2, words, *EMBED, model)
