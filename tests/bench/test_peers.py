"""The peers' code for GPUs does rt's work. Here it runs on the CPU, at small sizes."""

import json
import random
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.flop_counter import FlopCounterMode
from transformers import LlamaModel

import betarho_torch as betarho
import carbon_torch as carbon
import cfdna_torch as cfdna
import cfdna_train_peer
import decode_peer
import embed_peer
import fold_peer
import peers
import score_peer
import supercon_torch as supercon
import train_peer
from harness import ROOT, output_of, succeed
from training import SIZES, gradients, train, worst_error, write_reads

pytestmark = pytest.mark.tier("full")


@pytest.fixture(autouse=True)
def _traced_without_making_kernels():
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend="aot_eager"):
        yield


def random_letters(letters, count, seed=0):
    return "".join(random.Random(seed).choices(letters, k=count))


def test_the_cfdna_step_gives_rt_s_gradients_and_compiles_once_for_all_blocks():
    reads = [random_letters("ACGT", 20, seed) for seed in range(4)]
    train("cfdna", "start", "--steps", 5, "--dropout", 0)
    job = ["--data", write_reads(reads, "own.fastq"), "--fragments", "--hide", 0, "--ff", 0.1]
    train("cfdna", "one", *job, "--steps", 1, "--beta1", 0, "--dropout", 0, start="start")
    model = cfdna.load(Path("start"))
    bases = torch.tensor([["ACGT".index(base) for base in read] for read in reads])
    with torch._dynamo.config.patch(error_on_recompile=True):
        cfdna_train_peer.Trainer(model, bases).step(passes=2)
    found = {name: each.grad.numpy() for name, each in model.named_parameters()}
    assert worst_error(found, gradients("one")) < 3e-2


def test_the_vae_s_peer_trains_on_the_formulas_as_rt_spells_them():
    table = output_of("bash", "-c", f"source '{ROOT}/scripts/checks/inputs.sh'; formulas 256")
    Path("own.tsv").write_text(table)
    train("supercon", "one", "--data", "own.tsv", "--steps", 1)
    ours, theirs = (
        [line.split("\t")[0] for line in text.splitlines()[1:]]
        for text in (Path("one/known.tsv").read_text(), table)
    )
    assert ours == theirs
    model = supercon.Model(**SIZES["supercon"])
    trainer = train_peer.Trainer(model, theirs, 2)
    assert trainer.rate(autocasts=True) > 0
    assert {int(each["step"]) for each in trainer.optimiser.state.values()} == {3}
    assert len(trainer.optimiser.state) >= len(gradients("one"))


def attend_apart(ends, _, *given):
    parts = zip(
        *(each.transpose(0, 1).split(ends.diff().tolist(), 1) for each in given), strict=True
    )
    return torch.cat([scaled_dot_product_attention(*each) for each in parts], 1).transpose(0, 1)


@torch.no_grad()
def test_packed_proteins_are_embedded_as_alone_with_rt_s_arithmetic(monkeypatch):
    lengths = [30, 7, 21]
    monkeypatch.setattr(embed_peer, "GPU_BATCH", 64)
    encoder = embed_peer.Encoder("esm2-8m", 64, fused=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        packed = embed_peer.packed_job(encoder, lengths)(attend_apart)
    with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as alone:
        right = torch.stack([embed_peer.embed_alone(encoder, each) for each in lengths])
    assert packed == pytest.approx(right, abs=1e-4)

    Path("in.fasta").write_text("".join(f">{each}\n{'M' * each}\n" for each in lengths))
    job = ["embed", "in.fasta", "--model", "random:esm2-8m", "--timing-only", "--json"]
    flops = json.loads(succeed("bench", *job).stdout)["flops"]
    assert alone.get_total_flops() == pytest.approx(flops, rel=0.03)
    monkeypatch.setattr(embed_peer, "GPU_BATCH", 32)  # so that nothing is padded
    with FlopCounterMode(display=False) as twice:
        embed_peer.time_transformers("esm2-8m", lengths, torch.device("cpu"))
    assert twice.get_total_flops() == pytest.approx(2 * flops, rel=0.03)


@torch.no_grad()
def test_the_shortcuts_for_an_snv_give_rt_s_states():
    folder = ROOT / "tests/data/carbon-tiny/tied"
    window = random_letters("ACG", 240)
    edited = window[:120] + "T" + window[121:]
    Path("in.fasta").write_text(f">own\n{window}\n>edited\n{edited}\n")
    job = ["--model", folder, "--layers", 2, "--locus", 121, "--precision", "f32"]
    succeed("embed", "in.fasta", *job, "-o", "states.npy")
    model = LlamaModel.from_pretrained(folder, dtype=torch.float32)
    score_peer.cut_at(model, 2)
    windows = carbon.encode(window)
    found = score_peer.states_of(model, windows, carbon.encode(edited)[:, 21])
    assert torch.cat(found).numpy() == pytest.approx(np.load("states.npy"), abs=1e-4)


@torch.no_grad()
def test_a_batch_folds_as_the_reference_does():
    model = betarho.Model(betarho.SMALL).eval()
    chains = [random_letters("ACGU", 9, seed) for seed in range(2)]
    tokens = torch.stack([betarho.tokens_of(each) for each in chains])
    right = torch.stack([model(each, {})[0][-1][1] for each in chains])
    for job in fold_peer.fold_batch, torch.compile(fold_peer.fold_batch, fullgraph=True):
        assert (job(model, tokens) - right).norm() < 1e-4 * right.norm()


@torch.no_grad()
def test_each_way_that_needs_no_gpu_gives_a_rate(monkeypatch, capsys):
    monkeypatch.setattr(score_peer, "STATE_LAYER", 2)
    model = LlamaModel.from_pretrained(ROOT / "tests/data/carbon-tiny/tied")
    score_peer.compare_ways(model, torch.randint(99, (4, 40)))
    fold_peer.compare_ways(betarho.Model(betarho.SMALL).eval(), torch.randint(4, (2, 5)))
    monkeypatch.setattr(embed_peer, "SHAPES", {"tiny": (2, 16, 2)})
    monkeypatch.setattr(embed_peer, "GPU_BATCH", 1024)
    monkeypatch.setattr(embed_peer, "GPU_BATCHES", 2)
    monkeypatch.setattr(embed_peer, "flash_attention", attend_apart)
    monkeypatch.setattr(embed_peer, "cudnn_attention", lambda *given: -attend_apart(*given) * 9)
    embed_peer.compare_ways("tiny", torch.device("cpu"))
    out, err = capsys.readouterr()
    assert [float(each) > 0 for each in out.split()] == [True] * 3
    assert set(re.findall(r"(\w+): (\w+Error)", err)) == {("attention", "ArithmeticError")}


@torch.no_grad()
def test_no_tensor_is_left_on_the_host():
    """PyTorch's device without data stands in for a GPU."""
    with torch.device("meta"):
        decoder = decode_peer.Decoder(2, fused=False)
        encoder = embed_peer.Encoder("esm2-8m", 8, fused=False)
        tokens = torch.zeros(2, 5, dtype=torch.long)
        model = betarho.Model(betarho.SMALL).eval()
    decoder.step(1)
    assert decoder.embedding.is_meta
    assert encoder.encode(
        tokens[0], partial(embed_peer.flash_attention, tokens[1].int(), 5)
    ).is_meta
    assert fold_peer.fold_batch(model, tokens).is_meta


def test_the_fastest_way_counts_and_only_the_first_must_work(capsys):
    peers.print_fastest({"a": lambda: 2, "b": lambda: 1 / 0, "c": lambda: 3, "d": lambda: 1})
    out, err = capsys.readouterr()
    assert (out, err.splitlines()[-1]) == ("3\n", "a: 2; b: ZeroDivisionError; c: 3; d: 1")
    with pytest.raises(ZeroDivisionError):
        peers.print_fastest({"a": lambda: 1 / 0, "b": lambda: 2})
