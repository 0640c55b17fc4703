"""rt fold with RhoFold+: its inputs, its files and its checkpoints."""

import json
import math
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from Bio.PDB import PDBParser

import rhofold_numpy
from backends import on_gpus_in_the_full_tier, options_for
from estimates import figures
from harness import BOUNDS, refuse, relative_error, rows_of, run, succeed
from rhofold import DISTOGRAMS, FOLDER, MODEL, QUERY, changed_model, expected, tensors
from rna import write_fasta

FOLD = ["fold", "--threads", 1, "--model", MODEL]
INPUTS = {
    "fasta": [FOLDER / "query.fasta"],
    "a3m": [FOLDER / "query.fasta", "--alignments", FOLDER / "query.a3m"],
}


def table(*arguments, model=MODEL):
    """The C1' and the confidence of each residue"""
    done = succeed("fold", "--threads", 1, "--model", model, "--format", "tsv", *arguments)
    return np.array(
        [[row[key] for key in [*"xyz", "confidence"]] for row in rows_of(done.stdout)], float
    )


@on_gpus_in_the_full_tier
@pytest.mark.parametrize("case", INPUTS)
def test_the_files_have_the_original_s_results(case, backend):
    right = expected(case)
    succeed(
        *FOLD, *INPUTS[case], "-o", "out", "--include", "pairing,distances", **options_for(backend)
    )
    assert relative_error(np.load("out/q.pairing.npy"), right["ss_prob_map"]) < BOUNDS["f32"]
    for name in DISTOGRAMS:
        found = np.load(f"out/q.{name}.npy").transpose(2, 0, 1)
        assert relative_error(found, right[name]) < BOUNDS["f32"]
    residues = list(PDBParser().get_structure("q", "out/q.pdb").get_residues())
    assert "".join(residue.resname for residue in residues) == QUERY
    apart = []
    for residue, atoms, plddt in zip(residues, right["atoms"], right["plddt"], strict=True):
        assert [atom.name for atom in residue] == rhofold_numpy.SLOTS[residue.resname]
        assert all(abs(atom.bfactor - 100 * plddt) < 0.006 for atom in residue)
        apart += [np.linalg.norm(atom.coord - atoms[slot]) for slot, atom in enumerate(residue)]
    # The ideal positions are rt's own measurements.
    print(np.sqrt(np.mean(np.square(apart))), max(apart))
    assert np.sqrt(np.mean(np.square(apart))) < 0.11
    assert max(apart) < 0.5


def test_the_atoms_are_refined_after_as_many_recycles_as_are_asked_for():
    job = [*INPUTS["a3m"], "--recycles", 2]
    still = changed_model({name: [0] for name in tensors() if name.endswith("fn.bias")})
    origins = expected("a3m")["c1_by_cycle"][2]
    assert abs(table(*job, model=still)[:, :3] - origins).max() < 1e-3
    assert abs(table(*job)[:, :3] - origins).max() > 0.05


def test_a_chain_s_result_depends_on_no_other_and_not_on_the_threads():
    alone = table(write_fasta({"q": QUERY}), "--recycles", 1)
    chains = {"a": QUERY[::-1], "q": QUERY, "b": "ACG", "dna": QUERY.lower().replace("u", "t")}
    among = table(write_fasta(chains), "--recycles", 1, "--threads", 2)
    assert (among[12:24] == alone).all()
    assert (among[27:] == alone).all()


def test_only_the_first_128_rows_of_an_alignment_count():
    def folded(depth, last):
        rows = ["GCAU", *["GC-U"] * (depth - 2), last]
        Path("a.a3m").write_text("".join(f">{i}\n{row}\n" for i, row in enumerate(rows)))
        return table("a.a3m", "--recycles", 0).tolist()

    assert folded(129, "AAAA") == folded(128, "GC-U") != folded(128, "AAAA")


@pytest.mark.parametrize(
    ("letters", "words"),
    [
        ("GCNU", "'a': base 3 is not A, C, G, U or T"),
        ("G" * 1025, "it has 1025 residues, and this model folds 1024"),
        ("GC-U", "it has a gap; if the file is an alignment, end its name in .a3m"),
    ],
    ids=["unknown", "long", "gap"],
)
def test_a_chain_that_it_cannot_fold_is_skipped(letters, words):
    done = succeed(
        *FOLD, write_fasta({"a": letters, "b": "GC"}), "--format", "tsv", "--recycles", 0
    )
    assert words in done.stderr
    assert [row["id"] for row in rows_of(done.stdout)] == ["b", "b"]


def test_a_chain_that_does_not_fit_says_what_it_needs_and_the_rest_are_folded():
    chains = write_fasta({"a": "ACGU" * 256, "b": QUERY})
    done = run(*FOLD, chains, "--format", "tsv", "--recycles", 0, "--memory-limit", "50MB")
    assert done.returncode == 1
    assert "'a': its 1024 residues need" in done.stderr
    assert [row["id"] for row in rows_of(done.stdout)] == ["b"] * 12


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("e2eformer.linear.weight", None, "e2eformer.linear.weight"),
        ("msa_embedder.rna_fm.layers.11.fc1.weight", None, "rna_fm.layers.11.fc1.weight"),
        ("ss_head.norm.a_2", np.ones(15), "ss_head.norm.a_2"),
        ("structure_module.refinenet.embed_positions.weight", np.ones((24, 8)), "too few rows"),
        ("msa_embedder.msa_emb.embed_positions.weight", np.ones((2, 24)), "too few rows"),
        ("e2eformer.extra.weight", [1], "'e2eformer.extra.weight' has no place in RhoFold+"),
    ],
)
def test_a_faulty_checkpoint_is_refused(name, value, words):
    refuse(2, words, "fold", "--model", changed_model({name: value}), *INPUTS["fasta"])


# The first pattern that a name has gives the published extent for each of the tiny model's.
WIDENINGS = {
    r"rna_fm\.": {64: 640, 32: 5120, 24: 240},
    "refinenet.embed": {8: 64},
    "refinenet": {8: 64, 16: 128, 17: 129, 34: 258, 40: 96},
    "angle_resnet": {16: 128, 32: 384},
    "structure_module": {3: 12, 12: 192, 16: 128, 18: 144, 24: 384, 32: 384, 45: 432, 96: 2112},
    "tri_att": {2: 4, 16: 128},
    "": {3: 8, 4: 32, 8: 64, 16: 128, 24: 256, 32: 384, 64: 512, 88: 896, 96: 1024},
}


def published_shapes():
    shapes = {}
    for name, tensor in tensors().items():
        wider = next(each for pattern, each in WIDENINGS.items() if re.search(pattern, name))
        shape = [wider.get(extent, extent) for extent in tensor.shape]
        shape = [128, 1024] if name.endswith("outer_product_mean.linear_out.weight") else shape
        shapes |= {re.sub(r"blocks\.\d", f"blocks.{i}", name): shape for i in range(12)}
    return shapes


def write_zeros(shapes):
    """A safetensors file whose tensors are one hole"""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open("zeros.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return "zeros.safetensors"


@pytest.mark.tier(sanitized="never")
def test_the_published_shape_is_the_random_model_s_and_needs_under_six_pair_tensors():
    shapes = published_shapes()
    assert round(sum(map(math.prod, shapes.values())), -5) == 126_900_000
    job = ["fold", write_fasta({"a": "ACGU" * 256}), "--recycles", 0, "--model"]
    found, random = (figures(*job, model) for model in (write_zeros(shapes), "random:rhofold"))
    assert found["arithmetic_seconds"] == random["arithmetic_seconds"] > 0
    assert found["peak_device_bytes"] == random["peak_device_bytes"]
    weights, pairs = 4 * 126_900_000, 4 * 1024**2 * 128
    assert weights + pairs < found["peak_device_bytes"] < weights + 6 * pairs


@pytest.mark.tier(sanitized="never")
def test_the_random_model_folds():
    found = table(write_fasta({"a": "GGCAUC"}), "--recycles", 0, model="random:rhofold")
    assert found.shape == (6, 4)
    assert np.isfinite(found).all()
