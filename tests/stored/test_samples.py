"""What a release stored opens whole. make_samples.py says how the samples were made."""

import io
import json
import re
import shutil
import sqlite3
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import jobs
import rna
from harness import ROOT, refuse, run, succeed
from jobs import contents_of, outputs_in, receipt, run_in
from training import metrics

ARCHIVES = sorted((ROOT / "tests/data/stored").glob("*.tar.xz"))
NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?)")


def samples(pattern, archives="*"):
    """Runs a test in each sample's folder whose name matches, with its command as `job`."""
    found = []
    for path in (each for each in ARCHIVES if each.match(archives)):
        with tarfile.open(path) as archive:
            names = [name for name in archive.getnames() if re.fullmatch(pattern, name)]
        release = path.name.removesuffix(".tar.xz")
        found += [
            pytest.param((release, name), id=f"{release}-{Path(name).name}") for name in names
        ]
    assert found
    return pytest.mark.parametrize("job", found, indirect=True)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    for path in ARCHIVES:
        shutil.unpack_archive(path, root / path.name.removesuffix(".tar.xz"))
    return root


def folder_spool_tag():
    """A folder's spool is named after a hash of the input's full path, which is another here."""
    number = 0xCBF29CE484222325
    (source,) = Path().glob("in.*")
    for byte in bytes(source.resolve()):
        number = (number ^ byte) * 0x100000001B3 % 2**64
    number = (number ^ number >> 32) * 0x9E3779B97F4A7C15 % 2**64
    return f"{number ^ number >> 29:016x}"


@pytest.fixture
def job(request, unpacked):
    shutil.copytree(unpacked.joinpath(*request.param), ".", dirs_exist_ok=True)
    Path("data").symlink_to(ROOT / "tests/data")
    for spool in list(Path().glob("unfinished/*.rt-spool-*")):
        spool.rename(re.sub("(?<=spool-)[0-9a-f]+", folder_spool_tag(), str(spool)))
    if "model" in json.loads(Path("command.json").read_text()):
        rna.write_model()
    return json.loads(Path("command.json").read_text())


def split(path):
    """An output as what must be equal, and its floats, which another processor rounds otherwise."""
    if path.is_dir():
        parts = {each.name: split(each) for each in sorted(path.iterdir())}
        numbers = [x for each in parts.values() for x in each[1]]
        return [(name, each[0]) for name, each in parts.items()], numbers
    if path.suffix == ".h5":
        names = []
        with h5py.File(path) as file:
            file.visit(names.append)
            sets = [file[name] for name in names if isinstance(file[name], h5py.Dataset)]
            return names, [x for each in sets for x in each[...].flat]
    if path.suffix == ".npy":
        return path.with_suffix(".ids.txt").read_text(), [*np.load(path).flat]
    if path.suffix == ".pt":
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        data = b"".join(archive.read(name) for name in archive.namelist() if "/data/" in name)
        return archive.read("archive/data.pkl"), [*np.frombuffer(data, "<f4")]
    lines = jobs.content(path).decode().splitlines()
    pieces = NUMBER.split("\n".join(line for line in lines if not line.startswith("##")))
    return [each.strip() for each in pieces[::2]], [float(each) for each in pieces[1::2]]


def assert_alike(found, stored):
    (text, numbers), (stored_text, stored_numbers) = split(Path(found)), split(Path(stored))
    assert text == stored_text
    # A PDB file has three decimals, and two for its confidence.
    places = 0.011 if "rna" in found else 1e-5
    assert numbers == pytest.approx(stored_numbers, rel=1e-4, abs=places)


def merge(*folders):
    Path("merged").mkdir()
    for name in outputs_in("whole"):
        succeed("merge", *[f"{folder}/{name}" for folder in folders], "-o", f"merged/{name}")
        assert receipt(f"merged/{name}")["counts"] == receipt(f"whole/{name}")["counts"]


def is_drawn(name):
    return name.endswith((".html", ".svg"))


@samples("jobs/[^/]+")
def test_a_finished_job_is_left_as_it_is(job):
    before = jobs.all_bytes("whole"), [receipt(f"whole/{name}") for name in outputs_in("whole")]
    assert "finished already" in run_in("whole", job, "--resume").stderr
    after = jobs.all_bytes("whole"), [receipt(f"whole/{name}") for name in outputs_in("whole")]
    assert after == before


@samples("jobs/[^/]+")
def test_shards_merge_into_the_release_s_whole_run(job):
    merge("1", "0")
    merged, whole = contents_of("merged"), contents_of("whole")
    assert merged.keys() == whole.keys() != set()
    assert [name for name in whole if merged[name] != whole[name] and not is_drawn(name)] == []
    for name in filter(is_drawn, whole):
        assert NUMBER.findall(merged[name].decode()) == NUMBER.findall(whole[name].decode())


@samples("jobs/[^/]+")
def test_an_unfinished_shard_resumes_with_its_own_settings_and_merges(job):
    (saved,) = map(jobs.saved_records, Path("unfinished").glob("*.state"))
    done = run_in("unfinished", job, "--shard", "1/2", "--resume")
    assert f"resuming after {saved} " in done.stderr
    merge("0", "unfinished")
    for name in outputs_in("whole"):
        if not is_drawn(name):
            assert_alike(f"merged/{name}", f"whole/{name}")


@samples("jobs/[^/]+", "*-reread.*")
def test_a_shard_that_had_not_begun_merges_only_under_the_first_rules(job):
    (name,) = outputs_in("whole")
    today = run(*jobs.placed("today", job), "--shard", "1/2", "--threads", 1)
    assert today.returncode in (0, 2)
    if today.returncode == 0:
        refuse(2, "--rules 1", "merge", f"0/{name}", f"today/{name}", "-o", name)
    told = run_in("first", job, "--shard", "1/2", "--rules", 1).stderr
    assert "by the rules of rt 0.1.0, which" in told
    merge("0", "first")
    assert_alike(f"merged/{name}", f"whole/{name}")


@samples("other/lanes")
def test_a_run_on_several_devices_resumes(job):
    assert "resuming after" in run_in("unfinished", job, "--resume").stderr
    assert contents_of("unfinished") == contents_of("whole") != {}


def cached_entries():
    database = sqlite3.connect("cache/variants-v1.sqlite")
    keys = {key for (key,) in database.execute("SELECT key FROM entries")}
    database.close()
    return keys


@samples("other/variant_cache")
def test_the_variant_cache_opens_and_keeps_its_entries(job):
    """Whether they are used depends on this processor's rounding."""
    before = cached_entries()
    assert re.search(
        r"^rt: the variant cache had \d of 8 windows$", run_in("again", job).stderr, re.M
    )
    assert cached_entries() >= before != set()
    assert_alike("again/calls.tsv", "whole/calls.tsv")


@samples("other/calibration")
def test_a_calibration_gives_the_same_scores(job):
    run_in("again", job)
    assert "calibrated" in Path("whole/scores.tsv").read_text()
    assert_alike("again/scores.tsv", "whole/scores.tsv")


@samples("training/[^/]+")
def test_training_goes_on_as_the_release_s_unbroken_run_did(job):
    assert "after step 1" in succeed(*job, "--steps", 3, "--resume", "-o", "stopped").stderr
    found, stored = metrics("stopped"), metrics("whole")
    assert stored["step"] == [1, 2, 3]
    for key, values in stored.items():
        assert found[key] == pytest.approx(values, rel=1e-3, abs=1e-6), key


@samples("training/supercon")
def test_the_vae_goes_on_without_the_options_that_its_recipe_has_gained(job):
    later = ["--design", "direct", "--token-loss", "plain", "--substitute", 0.5]
    for steps in (2, 3):
        done = succeed(*job, *later, "--steps", steps, "--resume", "-o", "stopped")
        assert "goes on without them" in done.stderr
    assert metrics("stopped")["loss"] == pytest.approx(metrics("whole")["loss"], rel=1e-3)


@samples("training/(?!families)[^/]+")
def test_a_trained_model_gives_the_same_numbers(job):
    Path("found.tsv").write_text(succeed(*json.loads(Path("use.json").read_text())).stdout)
    assert_alike("found.tsv", "used.tsv")


def fields_of(value, path=""):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, path)}
    if isinstance(value, dict):
        return {field for key in value for field in fields_of(value[key], f"{path}/{key}")}
    return {path}


@samples("other/reports")
def test_reports_are_read_and_their_fields_stay(job):
    """The commands for compare and estimate read the stored benchmark."""
    for name, words in job.items():
        stored = json.loads(Path(f"{name}.json").read_text())
        found = json.loads(succeed(*words, "--threads", 1).stdout)
        assert fields_of(stored) <= fields_of(found), name
    Path("limits.ini").write_text("[at_least]\nrecords_per_second = 1e-3\n")
    checked = succeed("bench", "check", "bench.json", "--budget", "limits.ini", "--json").stdout
    stored = json.loads(Path("bench.json").read_text())
    assert json.loads(checked)["measurements"] == stored["measurements"]
    Path("limits.ini").write_text("[at_most]\nmean_kl = 10\n")
    assert "held" in succeed("bench", "check", "quality.json", "--budget", "limits.ini").stdout
