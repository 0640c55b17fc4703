"""Input past each limit of docs/limits.md is refused, in little memory."""

import gzip
import io
import json
import resource
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import genolewm
import proteins
import rna
import torch_files
import training
import variants
from harness import SANITIZED, TINY, run

MIB = 2**20
CASES = []


def past_a_limit(words, memory=64, is_slow=False):
    """For a function that writes some input and gives rt's arguments. `memory` is in MiB."""

    def add(write):
        marks = [pytest.mark.tier("full")] if is_slow else []
        marks += [pytest.mark.tier(sanitized="never", reason="slow")] if memory > 64 else []
        CASES.append(pytest.param(write, words, memory, id=write.__name__, marks=marks))

    return add


def endless(name, piece, start=b""):
    """A gzip file that unpacks to 4 GiB, nearly all of it `piece` over and over."""
    member = gzip.compress(piece * (4 * MIB // len(piece)), 6)
    Path(name).write_bytes(gzip.compress(start) + member * 1024)
    return name


def weights(header, size=None):
    with open("m.safetensors", "wb") as file:
        file.write(struct.pack("<Q", size or len(header)) + header)
        file.truncate(8 + (size or len(header)))
    return ["logits", "--model", "m.safetensors"]


def tensor(shape):
    entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}
    return weights(json.dumps({"w": entry}).encode())


def pickle_of(opcodes):
    return ["logits", "--model", torch_files.write_zip("m.pt", b"\x80\x02" + opcodes)]


def resized(model, **sizes):
    shutil.copytree(model, "model")
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | sizes))
    return ["logits", "--model", "model", "--tokens", 1]


def mutants(name):
    return ["score", "--model", proteins.ESM2, "--sequence", "MKT", "--mutants", name]


def formula(text):
    Path("t.csv").write_text(f"formula,tc\n{text},1\n")
    known = training.write_table()
    return ["embed", "--model", training.SUPERCON, "--known", known, "t.csv", "--strict"]


def vcf(name):
    shutil.copy(variants.FOLDER / "genome.fasta", "ref.fa")
    return [*variants.JOB[:-1], name, "--layer", 1, "--window-size", 94]


@past_a_limit("the line is over 8000 bytes")
def ini_line():
    return ["--conf", endless("a.ini", b"x"), "plugins"]


@past_a_limit("more than 4096 keys")
def ini_keys():
    Path("a.ini").write_text("[x]\n" + "".join(f"k{i} = 1\n" for i in range(10**5)))
    return ["--conf", "a.ini", "plugins"]


@past_a_limit("over the limit of 100 MB")
def safetensors_header():
    return weights(b"{", 2**32)


@past_a_limit("over the limit of 4194304 values")
def json_values():
    return weights(b'{"a":[' + b"{}," * 2**22)


@past_a_limit("maximum parsing depth")
def json_nesting():
    return weights(b'{"a":' + b"[" * 10**6)


@past_a_limit("the limits are 6 axes and 2^48 elements")
def tensor_axes():
    return tensor([1] * 7)


@past_a_limit("the limits are 6 axes and 2^48 elements")
def tensor_elements():
    return tensor([2**32, 2**32])


@past_a_limit("over the limit of 4194304 opcodes", 512)
def pickle_opcodes():
    return pickle_of(b"N" * 2**23)


@past_a_limit("nested over 64 deep")
def pickle_nesting():
    return pickle_of(b"}K\x01" * 10**4 + b"}" + b"s" * 10**4 + b".")


@past_a_limit("over the limit of 100 MB", 512, is_slow=True)
def pickle_names():
    tree = {"a": 1}
    for _ in range(40):
        tree = {"l": tree, "r": tree}
    return ["logits", "--model", torch_files.save(tree)]


@past_a_limit("over the limit of 1048576 members", is_slow=True)
def zip_members():
    local = b"PK\x03\x04" + bytes(26)
    directory = (b"PK\x01\x02" + bytes(42)) * (2**20 + 1)
    end = b"PK\x05\x06" + struct.pack("<8xIIH", len(directory), len(local), 0)
    Path("m.pt").write_bytes(local + directory + end)
    return ["logits", "--model", "m.pt"]


@past_a_limit("must be a whole number from 1 to 1024")
def cfdna_layers():
    return resized(TINY, num_layers=10**9)


@past_a_limit("to 1024")
def protein_layers():
    return resized(proteins.ESM2, num_hidden_layers=10**9)


@past_a_limit("to 1024")
def llama_layers():
    return resized(variants.FOLDER / "tied", num_hidden_layers=10**9)


@past_a_limit("over the limit of 64 KiB")
def yaml_file():
    genolewm.write_inputs()
    model = genolewm.copy_with("encoder", "a: " + "[" * 10**6 + "\nencoder")
    return ["rollout", *genolewm.MODEL, *model, *genolewm.WINDOW, *genolewm.EDITS]


@past_a_limit("over the limit of 100 MB", 256, is_slow=True)
def json_file():
    state = endless("state.json", b"0," * 1000 + b"\n", b"[")
    return ["rollout", *genolewm.MODEL, "--initial-state", state, *genolewm.EDITS]


@past_a_limit("the line is over 268435456 bytes", 320)
def fasta_line():
    return ["embed", "--model", proteins.ESM2, endless("in.fa", b"A", b">a\n")]


@past_a_limit("over the limit of 1048576 letters")
def protein():
    record = ">a\n" + ("A" * 63 + "\n") * 2**16
    return ["embed", "--model", proteins.ESM2, proteins.write(record), "--strict"]


@past_a_limit("the line is over 16777216 bytes")
def table_line():
    return mutants(endless("t.csv", b"x"))


@past_a_limit("a quote is not closed")
def table_row():
    return mutants(endless("t.csv", b"x" * 17000 + b"\n", b'mutant,note\nM1A,"'))


@past_a_limit("found no column 'mutant'")
def table_titles():
    return mutants(endless("t.csv", b"title\n"))


@past_a_limit("the line is over 4096 bytes")
def histogram_line():
    return ["generate", "--model", TINY, "--length", endless("lengths", b"1")]


@past_a_limit("it is too long")
def formula_text():
    return formula("H" * 10**6)


@past_a_limit("brackets are nested over 8 deep")
def formula_nesting():
    return formula("(" * 9 + "H" + ")" * 9)


@past_a_limit("the line is over 1073741824 bytes", 1100, is_slow=True)
def vcf_line():
    return vcf(endless("in.vcf", b"#"))


@past_a_limit("the header is over 256 MiB", 640, is_slow=True)
def vcf_header():
    return vcf(endless("in.vcf", b"##a=" + b"b" * 1000 + b"\n"))


@past_a_limit("expected a whole number")
def count_of_reads():
    return ["generate", "--model", TINY, "-n", 10**15 + 1]


@past_a_limit("expected a whole number from 1 to 1000")
def cycles():
    return ["generate", "--model", TINY, "--paired", 1001]


@past_a_limit("the line is over 16777216 bytes")
def quality_profile():
    return ["generate", "--model", TINY, "--quality-profile", endless("in.fastq", b"A", b"@a\n")]


@past_a_limit("N up to 1000000")
def shards():
    return ["generate", "--model", TINY, "--seed", 1, "--shard", "0/1000001"]


def with_huge(name):
    with open(name, "wb") as file:
        file.truncate(2**32)
    Path("out.fa").touch()
    return ["generate", "--model", TINY, "--seed", 1, "--resume", "-o", "out.fa"]


@past_a_limit("not a regular file of at most 1048576 bytes")
def record():
    return with_huge("out.fa.rt.json")


@past_a_limit("not a regular file of at most 268435456 bytes")
def resume_state():
    return with_huge("out.fa.rt-spool.state")


def fold(letters, *options):
    return ["fold", "--model", rna.write_model(), rna.write_fasta({"a": letters}), *options]


def structure(name):
    return ["score", "--truth", name, name, "--strict"]


@past_a_limit("it has over 9,999 residues")
def rna_residues():
    return fold("A" * 10**6, "--strict")


@past_a_limit("is damaged")
def numpy_header():
    np.save(file := io.BytesIO(), np.zeros((4, 4)))
    header, numbers = file.getvalue()[10:].split(b"\n", 1)
    Path("f/mi_features").mkdir(parents=True)
    with zipfile.ZipFile("f/mi_features/a_mi_features.npz", "w") as archive:
        start = b"\x93NUMPY\1\0" + struct.pack("<H", 10001)
        archive.writestr("coupling_matrix.npy", start + header.ljust(10001) + numbers)
    return fold("ACGU", "--features", "f", "--strict")


@past_a_limit("to 64")
def betarho_blocks():
    return [
        "fold",
        *resized(rna.write_model(folder="tiny"), num_blocks=10**9)[1:3],
        rna.write_fasta({"a": "A"}),
    ]


@past_a_limit("the line is over 65536 bytes")
def pdb_line():
    return structure(endless("a.pdb", b"x"))


@past_a_limit("it has over 1000 models")
def pdb_models():
    return structure(endless("a.pdb", f"MODEL\n{rna.pdb_text('A', rna.coil_of(1))}".encode()))


@past_a_limit("a chain has over 9999 residues")
def pdb_residues():
    return structure(endless("a.pdb", rna.pdb_text("AC", rna.coil_of(2)).encode()))


@past_a_limit("it has over 10000 chains")
def mmcif_chains():
    tags = "".join(f"_atom_site.{x}\n" for x in ("auth_asym_id", "Cartn_x", "Cartn_y", "Cartn_z"))
    Path("a.cif").write_text(f"loop_\n{tags}" + "".join(f"{i} 0 0 0\n" for i in range(10001)))
    return structure("a.cif")


@pytest.mark.parametrize(("write", "words", "memory"), CASES)
def test_input_past_a_limit_is_refused_under_a_memory_cap(write, words, memory):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (memory * MIB, memory * MIB))

    # ASan's own mappings are far over any cap.
    done = run("--threads", 1, *write(), preexec_fn=None if SANITIZED else cap)
    assert done.returncode == 2, done.stderr
    assert words in done.stderr
