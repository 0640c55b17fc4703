"""Scores that rt 0.1.0 got wrong for a fault of the reference are neither resumed nor merged."""

import json
import os
from pathlib import Path

import pytest

import jobs
import variants
from harness import refuse, run, succeed

JOB = [*variants.JOB, "--window-size", 96, "--format", "tsv"]
FIRST, SECOND = jobs.random_dna(300, 1), jobs.random_dna(300, 2)


def write_reference(first=FIRST, second=SECOND):
    Path("ref.fa").write_text(f">a\n{first}\n>b\n{second}\n")


def write_calls():
    variants.write_vcf(
        f"{name}:{at + 1}:{bases[at]}:{'ACGT'.replace(bases[at], '')[0]}"
        for name, bases, end in (("a", FIRST, 160), ("b", SECOND, 115))
        for at in range(100, end)
    )


def make_older(path):
    """Of a provenance file"""
    provenance = json.loads(Path(path).read_text())
    del provenance["job"]["model_extras_sha256"]
    provenance["job"].pop("input_correction", None)
    Path(path).write_text(json.dumps(provenance))


def stale_index():
    write_reference(FIRST + "A", SECOND[1:])
    run(*JOB)
    write_reference()
    os.utime("ref.fa", (1, 1))


def spaced(bases):
    return f"{bases[:50]} {bases[50:]}"


@pytest.mark.parametrize(
    ("prepare", "wrong_shards", "fault"),
    [
        (write_reference, [], ""),
        (stale_index, [0, 1], "read the reference through an index that does not fit"),
        (lambda: write_reference(second=spaced(SECOND)), [0, 1], "read the reference through"),
        (lambda: write_reference(spaced(FIRST), spaced(SECOND)), [], ""),
        (lambda: write_reference(second=SECOND[:104] + FIRST), [1], "scored variants on a contig"),
    ],
)
def test_only_the_first_release_s_wrong_work_is_refused(prepare, wrong_shards, fault):
    write_calls()
    prepare()
    shards = [[*JOB, "--shard", f"{index}/2", "-o", f"{index}.tsv"] for index in range(2)]
    for shard in shards:
        succeed(*shard)
    merge = ["merge", "0.tsv", "1.tsv", "-o", "all.tsv"]
    succeed(*merge)
    for index, shard in enumerate(shards):
        path = Path(f"{index}.tsv.rt.json")
        today = path.read_text()
        make_older(path)
        for job in (merge, [*shard, "--resume"]):
            if index in wrong_shards:
                refuse(2, f"rt 0.1.0 {fault}", *job)
            else:
                succeed(*job)
        path.write_text(today)


def test_shards_merge_though_the_index_was_mended_between_them():
    write_calls()
    stale_index()
    succeed(*JOB, "--shard", "0/2", "-o", "0.tsv")
    Path("ref.fa.fai").unlink()
    succeed(*JOB, "--shard", "1/2", "-o", "1.tsv")
    assert run("merge", "0.tsv", "1.tsv").stdout == succeed(*JOB).stdout
