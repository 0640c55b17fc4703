"""A job that began under the rules of rt 0.1.0 keeps them. With --rules 1, rt stores what that
release stored."""

import json
from pathlib import Path

import pytest

from harness import refuse, run, small_disk, succeed
from jobs import EAGER, interrupt, provenance
from proteins import ESM2, random_protein, write
from rna import coil_of, write_labels


def scan(length, change, *options):
    letters = random_protein(length)
    rows = [change(letters, at) for at in range(1, length - 1, max(1, length // 150))]
    write("mutant\n" + "\n".join(rows), "in.csv")
    return [
        "score",
        "--model",
        ESM2,
        "--sequence",
        letters,
        "--mutants",
        "in.csv",
        "--batch",
        1,
        *options,
    ]


def single(letters, at):
    return f"{letters[at - 1]}{at}W"


def marginals():
    return scan(
        300,
        lambda x, at: f"{single(x, at)}:{single(x, at + 1)}",
        "--scoring-strategy",
        "masked-marginals",
    )


def windows():
    return scan(1200, single, "--method", "wild-type", "--long", "window")


def unchanged_sites():
    return scan(300, lambda x, at: f"{single(x, at)}:{x[at]}{at + 1}=")


def references():
    return scan(300, lambda x, at: "NP_1.1:p." * (at % 3 == 0) + single(x, at))


def structures():
    """Every other prediction has another first residue."""
    chains = {f"c{i}": ("AGGAUCCA", coil_of(8)) for i in range(600)}
    other = chains | {f"c{i}": ("GGGAUCCA", coil_of(8)) for i in range(0, 600, 2)}
    return ["score", write_labels(other, "other.csv"), "--truth", write_labels(chains)]


@pytest.mark.parametrize("make", [marginals, windows, unchanged_sites, references, structures])
def test_an_unfinished_job_resumes_and_merges_by_its_own_rules(make):
    job = make()
    first = succeed(*job, "--rules", 1, "--threads", 1).stdout
    succeed(*job, "-o", "new.csv", "--threads", 1)
    assert Path("new.csv").read_text() != first
    assert "finished already" in succeed(*job, "-o", "new.csv", "--resume").stderr

    shard = [*job, "--shard", "0/2", "-o", "0.csv"]
    first_run = [*shard, "--rules", 1, *EAGER]
    if make is structures:  # it uses no device
        assert run(*first_run, **small_disk(3000)).returncode == 1
    else:
        interrupt(first_run, 5)
    refuse(2, "it goes by the rules of rt 0.1.0", *shard, "--resume", "--rules", 2)
    told = succeed(*shard, "--resume", "--threads", 1).stderr
    assert "resuming after" in told
    assert "its other shards need --rules 1" in told
    assert "rules" not in json.dumps(provenance("0.csv")["job"])
    assert "finished already" in succeed(*shard, "--resume").stderr
    succeed(*job, "--shard", "1/2", "-o", "1.csv", "--rules", 1, "--threads", 1)
    assert succeed("merge", "0.csv", "1.csv").stdout == first


def test_where_the_rules_make_no_difference_shards_of_both_merge():
    job = scan(40, lambda x, at: f"{single(x, at)}\n{x[at]}{at + 1}=")
    assert succeed(*job, "--shard", "0/2", "-o", "0.csv", "--rules", 1).stderr == ""
    succeed(*job, "--shard", "1/2", "-o", "1.csv")
    assert succeed("merge", "0.csv", "1.csv").stdout == succeed(*job).stdout
