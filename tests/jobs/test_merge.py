"""The record beside an output, and what rt merge takes and refuses."""

import gzip
import hashlib
import json
import shutil
import zlib
from pathlib import Path

import pytest

import jobs
from harness import refuse, succeed
from jobs import provenance
from proteins import ESM2, changed_model

pytestmark = pytest.mark.tier("quick")

PIECES = ["p0.csv", "p1.csv", "p2.csv"]


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pieces")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        job = jobs.mutant_table()
        succeed(*job, "-o", "whole.csv")
        for i, name in enumerate(PIECES):
            succeed(*job, "--shard", f"{i}/3", "--batch", 20 + i, "--threads", 1 + i, "-o", name)
    return folder


@pytest.fixture
def job(made):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    return jobs.mutant_table()


def test_the_record_says_what_made_the_output():
    done = succeed(*jobs.proteins(), "--layers", "1", "--include", "bos", "-o", "a.tsv.gz")
    found = provenance("a.tsv.gz")
    assert (found["format_version"], f"rt {found['rt_version']}\n") == (
        1,
        succeed("--version").stdout,
    )
    assert found["job"]["model_sha256"] == sha256(ESM2 / "model.safetensors")
    assert found["job"]["input_sha256"] == {"input": sha256("in.fasta")}
    assert found["job"]["settings"].items() >= {"layers": [1], "include": ["bos"]}.items()
    assert found["paths"] == {"model": str(ESM2), "input": "in.fasta"}
    assert "skipped 1 of 12" in done.stderr
    assert found["counts"] == {
        "unit": "proteins",
        "records": 11,
        "failed": 0,
        "gaps": 0,
        "skipped_in_input": 1,
    }
    data = Path("a.tsv.gz").read_bytes()
    assert (found["output"]["size"], found["output"]["crc32"]) == (len(data), zlib.crc32(data))
    plugins = json.loads(succeed("plugins", "--json").stdout)["plugins"]
    (device,) = next(each for each in plugins if each["name"] == "cpu")["devices"]
    (run,) = found["runs"]
    assert [run[key] for key in ("backend", "device", "records")] == ["cpu", device["name"], 11]


def test_a_seed_that_was_picked_is_recorded():
    job = jobs.reads(2)
    del job[3:5]
    done = succeed(*job, "-o", "a.fq")
    assert f"give --seed {provenance('a.fq')['job']['seed']} " in done.stderr


def test_an_output_with_no_record_takes_an_old_one_away(job):
    succeed("merge", *PIECES, "-o", "whole.txt")
    assert Path("whole.txt.rt.json").exists()
    succeed("logits", "--model", ESM2, "--tokens", "0,5,2", "-o", "whole.txt")
    assert not Path("whole.txt.rt.json").exists()


def test_a_pattern_links_and_any_order_will_do_and_the_name_chooses_the_compression(job):
    whole = Path("whole.csv").read_text()
    assert succeed("merge", *sorted(Path().glob("p*"), reverse=True)).stdout == whole
    Path("link").symlink_to("p1.csv")
    succeed("merge", "p2.csv", "-o", "all.csv.gz", "link", "p0.csv")
    assert gzip.decompress(Path("all.csv.gz").read_bytes()).decode() == whole
    assert succeed("merge", "all.csv.gz").stdout == whole
    assert "finished already" in succeed(*job, "-o", "all.csv.gz", "--resume").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["p0.csv", "p2.csv"], "shard 1 of 3 is missing"),
        (["p2.csv"], "shards 0-1 of 3 are missing"),
        (["p1.csv"], "shards 0,2 of 3 are missing"),
        ([*PIECES, "./p1.csv"], "shard 1/3 is given twice"),
        (["p0.csv", "p1.csv", "p1.csv"], "shard 1/3 is given twice"),
        ([*PIECES, "whole.csv"], "whole.csv: it is one of 1 shards, and p0.csv one of 3"),
        ([*PIECES, "in.csv"], "in.csv: it has no .rt.json file beside it"),
        ([*PIECES, "p3.csv"], "p3.csv: cannot open"),
        (["p0.csv.rt.json"], "none of these is a shard's output"),
        ([], "merge needs the shards' outputs"),
        ([*PIECES, "-o", "p1.csv"], "the output would replace a piece"),
        ([*PIECES, "-o", "p1.csv.rt.json"], "the output would replace the input"),
        ([*PIECES, "-o", "all.csv.zst"], "the name promises another format"),
        (
            [*PIECES, "-o", "all.h5"],
            "rt writes CSV here; end it in .csv, and add .gz to compress; merge keeps",
        ),
    ],
)
def test_the_wrong_pieces_are_refused(job, words, message):
    refuse(2, message, "merge", "-o", "all.csv", *words)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: ["--method", "wild-type"], "its method is wild-type, not masked"),
        (lambda: ["--precision", "bf16"], "its precision is bf16, not f32"),
        (lambda: ["--sequence", "MKTAYIG"], "its 'sequence' has other contents"),
        (lambda: ["--model", changed_model(token_dropout=False)], "its model has"),
    ],
)
def test_a_shard_of_another_job_is_refused(job, change, message):
    succeed(*job, *change(), "--shard", "1/3", "-o", "p1.csv")
    refuse(2, f"p1.csv: it is of another job than p0.csv: {message}", "merge", *PIECES)


def test_pieces_of_two_formats_or_of_two_outputs_are_refused():
    succeed(*jobs.every_mutant(), "--shard", "0/2", "-o", "a.csv")
    succeed(*jobs.every_mutant(), "--shard", "1/2", "-o", "b.tsv")
    refuse(2, "b.tsv: its format is 'tsv', and that of a.csv 'csv'", "merge", "a.csv", "b.tsv")
    for i in range(2):
        succeed(*jobs.reads(), "--paired", 9, "--shard", f"{i}/2", "-o", f"s{i}.fq")
    refuse(2, "its part is 'R2'", "merge", "s0_R1.fq", "s1_R2.fq")


@pytest.mark.parametrize("damage", [lambda text: text[:-3], lambda text: text.replace("x", "y")])
def test_a_piece_that_has_changed_is_refused(job, damage):
    Path("p2.csv").write_text(damage(Path("p2.csv").read_text()))
    refuse(2, "p2.csv: it is missing, or has changed since its shard wrote it", "merge", *PIECES)


@pytest.mark.parametrize(("name", "inner"), [("a.h5", ""), ("a.npy", ""), ("folder", "/p0.pt")])
def test_one_wrong_bit_in_an_assembled_piece_is_refused(name, inner):
    for i in range(2):
        succeed(*jobs.proteins(), "--shard", f"{i}/2", "-o", f"{i}{name}")
    damaged = Path(f"0{name}{inner}")
    files = (
        {each.name.encode(): each for each in damaged.parent.iterdir()} if inner else {b"": damaged}
    )
    checksum = sum(zlib.crc32(each.read_bytes() + key) for key, each in files.items())
    assert provenance(f"0{name}")["output"]["crc32"] == checksum % 2**32
    data = bytearray(damaged.read_bytes())
    data[len(data) // 2] ^= 1
    damaged.write_bytes(data)
    refuse(
        2, f"0{name}: it is missing, or has changed", "merge", f"0{name}", f"1{name}", "-o", name
    )


def test_a_folder_or_an_id_list_that_lacks_something_is_refused():
    for i in range(2):
        for name in (f"f{i}", f"a{i}.npy"):
            succeed(*jobs.proteins(), "--shard", f"{i}/2", "-o", name)
    refuse(2, "these pieces need -o with a folder", "merge", "f0", "f1")
    Path("f0/p0.pt").unlink()
    refuse(2, "f0: it is missing, or has changed", "merge", "f0", "f1", "-o", "all")
    Path("a1.ids.txt").write_text("p7\n")
    refuse(2, "a1.npy: its id list is missing, or", "merge", "a0.npy", "a1.npy", "-o", "all.npy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: found | {"format_version": 2}, "its format is version 2, from a later rt"),
        (lambda found: found | {"shard": found["shard"] | {"index": 3}}, "it is damaged"),
        (lambda found: found | {"runs": [1]}, "it is damaged"),
        (lambda found: [found], "it is damaged"),
        (lambda found: found | {"shard": found["shard"] | {"total": 99}}, "do not follow on"),
    ],
)
def test_a_record_that_makes_no_sense_is_refused(job, change, message):
    Path("p1.csv.rt.json").write_text(json.dumps(change(provenance("p1.csv"))))
    refuse(2, message, "merge", *PIECES)


def test_a_record_may_have_keys_from_a_later_rt(job):
    Path("p1.csv.rt.json").write_text(json.dumps(provenance("p1.csv") | {"later": [1]}))
    assert succeed("merge", *PIECES).stdout == Path("whole.csv").read_text()
