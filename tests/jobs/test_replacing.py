"""A run replaces no file that it reads, and none but those that the user named or it wrote."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

import jobs
import rna
from harness import TINY, command, refuse, run, succeed
from jobs import all_bytes, provenance
from proteins import ESM2, write

FOREIGN = "it would be replaced, but this job did not write it"
CHANGED = "it would be replaced, but it has changed since rt wrote it"
PAIRS = [*jobs.reads(3), "--paired", 8]


def refuse_harmlessly(words, *job, **options):
    before = all_bytes(".")
    refuse(2, words, *job, **options)
    assert all_bytes(".") == before


def fold(name, **records):
    return ["fold", "--model", rna.write_model(), write(records, name), "-o", "out"]


def embed(name, **records):
    return ["embed", "--model", ESM2, write(records, name), "-o", "out/"]


def test_no_file_that_the_run_reads_is_replaced():
    Path("a.ini").write_text("[generate]\ncount = 2\n")
    os.link("a.ini", "same")
    refuse_harmlessly("replace the input", *jobs.reads()[:5], "--conf", "a.ini", "-o", "same")
    job = [*jobs.calls(), "--format", "tsv"]
    succeed(*job)
    refuse_harmlessly("ref.fa.fai: the output would replace the input", *job, "-o", "ref.fa.fai")
    shutil.copytree(jobs.CARBON, "model")
    for name in ("model.safetensors", "config.json", "dna_config.json"):
        refuse_harmlessly(
            "would replace the model", *job, "--model", "model", "-o", f"model/{name}"
        )


def test_a_model_that_another_is_built_on_is_not_replaced():
    job = [str(word) for word in jobs.surprises()]
    for word in {word for word in job if Path(word).is_dir()}:
        shutil.copytree(word, Path(word).name)
        job = [Path(word).name if each == word else each for each in job]
    weights = list(Path().rglob("*.safetensors"))
    assert len(weights) >= 2
    for path in weights:
        refuse_harmlessly("would replace the model", *job, "-o", path)


@pytest.mark.parametrize("name", ["a.csv.rt.json", "a.csv.rt-spool"])
def test_an_input_is_not_replaced_under_a_name_that_rt_derives(name):
    job = fold(name, a="ACG")
    refuse_harmlessly(f"{name}: the output would replace the input", *job, "-o", "a.csv")


def test_an_output_is_not_replaced_by_another_s_provenance_file():
    job = [*jobs.reads(2), "--format", "tsv", "-o", "a.tsv", "--truth", "a.tsv.rt.json"]
    refuse_harmlessly("the name of another output's provenance file", *job)


@pytest.mark.parametrize(
    ("make", "name"), [(fold, "b.pdb"), (fold, "b.svg"), (fold, "submission.csv"), (embed, "b.pt")]
)
def test_a_folder_s_other_files_are_refused_before_any_work(make, name):
    """A refusal after the work would leave a spool."""
    Path("out").mkdir()
    Path("out", name).write_text("measured")
    refuse_harmlessly(f"out/{name}: {FOREIGN}", *make("in.fa", a="ACG", b="GGA"))


def test_the_advice_for_resuming_into_another_job_s_folder_works():
    succeed(*fold("a.fa", a="ACG"))
    job = [*fold("b.fa", a="GGA"), "--resume"]
    refuse_harmlessly("has other contents; move it away, or give the output another name", *job)
    Path("out").rename("kept")
    succeed(*job)
    assert jobs.content("out") != jobs.content("kept")


def test_a_loop_over_one_temporary_file_loses_no_record():
    lost = "submission.csv: it would lose the rows of 'a.1'"
    succeed(*fold("in.fa", **{"a.1": "ACG", "c": "AAC"}))
    succeed("merge", "out", "-o", "all")
    job = fold("in.fa", b="GGA", c="AAC")
    refuse_harmlessly(f"out/{lost}", *job)
    succeed(*job, "-o", "piece")
    refuse_harmlessly(f"all/{lost}", "merge", "piece", "-o", "all")
    Path("out/submission.csv").rename("kept.csv")
    succeed(*job)
    shutil.rmtree("out")
    for name in "ab":
        succeed(*embed("in.fa", **{name: "MK"}))
    assert jobs.content("out").keys() == {"a.pt", "b.pt"}


@pytest.mark.parametrize("make", [fold, embed])
def test_the_same_command_replaces_its_own_files_after_the_input_is_corrected(make):
    succeed(*make("in.fa", a="ACG", b="GGA"))
    job = make("in.fa", c="CA", b="GGAC", a="ACG")
    succeed(*job)
    succeed(*job, "-o", "fresh/")
    assert jobs.content("out") == jobs.content("fresh")


def test_the_same_command_replaces_its_own_files_until_they_are_changed():
    for _ in range(2):
        succeed(*fold("in.fa", a="ACG"))
    job = fold("in.fa", a="ACG", b="GGAC")
    succeed(*job)
    assert Path("out/submission.csv").read_text().count("\n") == 1 + 3 + 4
    refuse_harmlessly(FOREIGN, *fold("other.fa", c="ACG"))
    Path("out/b.pdb").write_text("measured")
    refuse_harmlessly(f"out/b.pdb: {CHANGED}", *job)


def test_jobs_that_share_a_folder_each_keep_their_files():
    first, second = embed("1.fa", a="MK", b="MW"), embed("2.fa", c="MA")
    for job in (first, second, first, second):
        succeed(*job)
    assert [list(each["files"]) for each in provenance("out")["writers"]][1:] == [["c.pt"]]
    refuse_harmlessly(f"out/b.pt: {FOREIGN}", *embed("3.fa", d="MK", b="MC"))
    refuse_harmlessly(f"out/a.pt: {FOREIGN}", *first, "--layers", 0)


def test_a_job_that_reads_a_pipe_replaces_only_what_is_the_same():
    job = ["embed", "--model", ESM2, "-o", "out/"]
    for _ in range(2):
        succeed(*job, input=">a\nMK\n")
    refuse_harmlessly(f"out/a.pt: {FOREIGN}", *job, input=">new\nMK\n>a\nMW\n")


def test_a_provenance_file_that_lists_no_files_covers_those_that_are_no_newer():
    succeed(*fold("in.fa", a="ACG"))
    for letters, time, status in (("ACG", 1, 0), ("ACGA", 1, 0), ("ACG", 2**32, 2)):
        old = {key: value for key, value in provenance("out").items() if key != "writers"}
        Path("out.rt.json").write_text(json.dumps(old))
        Path("out/a.pdb").write_text("rounded otherwise")
        os.utime("out/a.pdb", (time, time))
        assert run(*fold("in.fa", a=letters)).returncode == status
        assert ("ATOM" in Path("out/a.pdb").read_text()) == (status == 0)


@pytest.mark.parametrize("name", ["s_R1.fq.gz", "s_R2.fq.gz"])
def test_a_mate_replaces_only_a_mate_that_rt_wrote(name):
    Path(name).write_text("sequenced")
    refuse_harmlessly(f"{name}: {FOREIGN}", *PAIRS, "-o", "s.fq.gz")
    succeed(*jobs.reads(1), "-o", name)
    refuse_harmlessly(f"{name}: {FOREIGN}", *PAIRS, "-o", "s.fq.gz")
    Path(name).unlink()
    for seed in (1, 2):
        succeed(*PAIRS, "-o", "s.fq.gz", "--seed", seed)
    Path(name).write_text("sequenced")
    refuse_harmlessly(f"{name}: {CHANGED}", *PAIRS, "-o", "s.fq.gz")


def test_an_id_list_replaces_only_its_array_s():
    job = embed("in.fa", a="MK", b="MW")[:-1]
    Path("x.ids.txt").write_text("mine\n")
    refuse_harmlessly(f"x.ids.txt: {FOREIGN}", *job, "x.npy")
    succeed(*job, "0.npy", "--shard", "0/1")
    refuse_harmlessly(f"x.ids.txt: {FOREIGN}", "merge", "0.npy", "-o", "x.npy")
    succeed(*embed("in.fa", c="MK")[:-1], "0.npy")
    assert Path("0.ids.txt").read_text() == "c\n"


def test_a_merge_keeps_a_folder_s_other_files():
    succeed(*fold("in.fa", a="ACG"))
    for _ in range(2):
        succeed("merge", "out", "-o", "all")
    Path("all/a.pdb").write_text("measured")
    refuse_harmlessly(f"all/a.pdb: {CHANGED}", "merge", "out", "-o", "all")


def test_a_folder_that_is_stopped_while_it_is_written_stays_as_it_was():
    names = [f"p{i}" for i in range(500)]
    job = [*embed("in.fa", **dict.fromkeys(names, "MK")), "--model", shutil.copytree(ESM2, "model")]
    succeed(*job)
    before = jobs.content("out")
    weights = load_file("model/model.safetensors")
    save_file({name: 2 * each for name, each in weights.items()}, "model/model.safetensors")
    with subprocess.Popen(command(*job, "--threads", 1)) as running:
        while not list(Path("out").glob(".*.rt-part/*.pt")) and running.poll() is None:
            pass
        running.send_signal(signal.SIGINT)
    unchanged = {Path("out", name).read_bytes() == old for name, old in before.items()}
    assert len(unchanged) == 1
    succeed(*job, "--resume")
    assert jobs.content("out").keys() == before.keys()
    assert Path("out/p7.pt").read_bytes() != before["p7.pt"]


@pytest.mark.parametrize("name", ["/dev/stderr", "/dev/fd/{}", "/proc/self/fd/{}"])
def test_an_open_descriptor_is_added_to(name):
    Path("log").write_text("before\n")
    with Path("log").open("a") as log:
        path = name.format(log.fileno())
        options = {"pass_fds": [log.fileno()], "stderr": log if "err" in name else subprocess.PIPE}
        succeed(*jobs.reads(2), "-q", "-o", path, **options)
        assert Path("log").read_text() == "before\n" + succeed(*jobs.reads(2)).stdout
        assert run(*embed("in.fa", a="MK"), "--format", "h5", "-o", path, **options).returncode == 2
        succeed(*jobs.reads(2), "--profile-trace", path, **options)
    assert Path("log").read_text().startswith("before\n@")
    assert "traceEvents" in Path("log").read_text()


def test_standard_output_is_not_added_to_an_input():
    job = ["embed", "--model", ESM2, write({"a": "MK"}, "in.fa")]
    before = Path("in.fa").read_text()
    with Path("in.fa").open("a") as same:
        done = run(*job, stdout=same)
    assert (done.returncode, Path("in.fa").read_text()) == (2, before)
    assert "would replace" in done.stderr


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (jobs.reads, ["-o", "s.bam"]),
        (jobs.reads, ["--format", "fastq", "-o", "s.fq.zst"]),
        (jobs.reads, ["--truth", "t.xlsx"]),
        (jobs.reads, ["--report", "r.pdf"]),
        (lambda: PAIRS, ["-o", "a.fq", "--output2", "b.fasta"]),
        (jobs.every_mutant, ["-o", "m.XLSX"]),
        (jobs.every_mutant, ["--heatmap", "h.png"]),
        (jobs.proteins, ["--format", "h5", "-o", "e.h5.gz"]),
        (jobs.rnas, ["-o", "x.bcif"]),
        (jobs.continuations, ["-o", "d.fq.gz"]),
        (lambda: ["logits", "--model", TINY], ["-o", "l.fasta"]),
    ],
)
def test_a_name_that_promises_another_format_is_refused(job, options):
    refuse(2, f"{options[-1]}: the name promises another format", *job(), *options)


@pytest.mark.parametrize(
    ("make", "usual", "other"),
    [
        (jobs.reads, "tsv", "tab"),
        (jobs.reads, "fa", "fas"),
        (jobs.calls, "tsv", "tab"),
        (jobs.rnas, "tsv", "tab"),
        (jobs.rnas, "pdb", "ent"),
        (jobs.structures, "tsv", "tab"),
        (jobs.mutant_table, "tsv", "tab"),
    ],
)
def test_each_ending_of_a_format_chooses_it(make, usual, other):
    for ending in (usual, other):
        succeed(*make(), "-o", f"x.{ending}")
    assert jobs.content(f"x.{other}") == jobs.content(f"x.{usual}")


def test_what_goes_with_an_output_is_no_more_open_than_it():
    Path("x.npy").touch(0o600)
    succeed(*embed("in.fa", a="MK"), "-o", "x.npy", umask=0)
    assert {path.stat().st_mode & 0o777 for path in Path().glob("x.*")} == {0o600}
    Path("a.tsv").touch(0o600)
    jobs.interrupt([*jobs.proteins(60), "--batch", 1, "-o", "a.tsv", *jobs.EAGER], 10, umask=0)
    assert {path.stat().st_mode & 0o777 for path in Path().glob("a.tsv*")} == {0o600}
