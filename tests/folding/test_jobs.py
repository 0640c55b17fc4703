"""Long jobs of `fold` with a model that prepares records in groups, and one with alignments."""

import re
from pathlib import Path

import pytest

import esmfold
import rna
from folds import names_in, proteins, rna_model
from harness import refuse, run, succeed
from jobs import EAGER, content, contents_of, interrupt, run_in, shard_and_merge, steps_of


def protein_job():
    records = {f"p{i % 4} {i}": esmfold.letters_of(5 + 3 * i) + ":GW" * (i == 1) for i in range(6)}
    return [*proteins({"bad": "M!"} | records), "--include", "cif", "pae", "pictures"]


def alignment_job():
    Path("msa").mkdir()
    for length in range(5, 10):
        query = rna.letters_of(length)
        Path(f"msa/r{length}.a3m").write_text(f">q\n{query}\n>r\n-{query[1:]}\n")
    return [*rna_model(), "msa", "--include", "distances"]


@pytest.mark.parametrize("make", [protein_job, alignment_job])
def test_merged_shards_and_a_resumed_run_give_one_run_s_folder(make):
    job = make()
    run_in("whole", [*job, "-o", "@out"])
    shard_and_merge([*job, "-o", "@out"], 3)
    assert contents_of("merged") == contents_of("whole")
    assert all(len(names_in(f"s{i}/out")) > 1 for i in range(3))

    steps = steps_of([*job, "-o", "counted"])
    interrupt([*job, *EAGER, "-o", "resumed"], steps - 1)
    assert "resuming after" in succeed(*job, "-o", "resumed", "--resume").stderr
    assert content("resumed") == content("whole/out")


def test_compressed_mmcif_is_the_same_file_after_shards_a_stop_or_a_lack_of_memory():
    job = proteins({"a": "MKWV", "b": "GSHM", "long": esmfold.letters_of(120), "c": "WW"})
    steps = steps_of([*job, "-o", "whole.cif.gz"])
    pieces = ["0.cif.gz", "1.cif"]
    for at, name in enumerate(pieces):
        succeed(*job, "--shard", f"{at}/2", "-o", name)
    succeed("merge", *pieces, "-o", "merged.cif.gz")
    assert succeed("merge", *pieces).stdout.encode() == content("whole.cif.gz")
    assert "finished already" in succeed(*job, "-o", "merged.cif.gz", "--resume").stderr

    interrupt([*job, *EAGER, "-o", "resumed.cif.gz"], steps - 1)
    assert "resuming after" in succeed(*job, "-o", "resumed.cif.gz", "--resume").stderr
    assert run(*job, "-o", "refilled.cif.gz", "--memory-limit", "4M").returncode == 1
    assert "computing the 1 of" in succeed(*job, "-o", "refilled.cif.gz", "--resume").stderr
    for name in "merged", "resumed", "refilled":
        assert Path(f"{name}.cif.gz").read_bytes() == Path("whole.cif.gz").read_bytes()


def test_a_changed_alignment_is_another_job():
    job = [*alignment_job(), "-o", "out"]
    succeed(*job)
    Path("msa/r5.a3m").write_text(f">q\n{rna.letters_of(5)}\n")
    refuse(2, "its 'input' has other contents", *job, "--resume")


def test_a_protein_that_does_not_fit_says_what_it_needs_and_the_rest_is_kept():
    job = proteins({"a": "MKWV", "long": esmfold.letters_of(300), "b": "GSHM"})
    done = run(*job, "-o", "out", "--memory-limit", "8M")
    assert done.returncode == 1
    assert re.search(
        r"'long': its 300 residues need [\d.]+ ?M\w* of memory, but .* is free", done.stderr
    )
    assert names_in("out") == {"a.pdb", "b.pdb", "summary.csv"}
    succeed(*job, "-o", "out", "--resume")
    succeed(*job, "-o", "whole")
    assert content("out") == content("whole")
