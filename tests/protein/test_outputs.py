"""The formats of rt embed, read back by the libraries that users have, and its options."""

import os
import pickle
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import command, refuse, relative_error, run, small_disk, succeed
from proteins import (
    ESM2,
    ESMC,
    ORIGINAL,
    PROTEINS,
    T5,
    embed,
    expected,
    ids_of,
    numbers_of,
    random_protein,
    write,
)

pytestmark = pytest.mark.tier("quick")

JOB = ["embed", "--model", ESM2, "--precision", "f32", PROTEINS]
RIGHT = expected(ESM2)
NAMES = ["short", "single", "long"]
ODD_IDS = ["../up", "a/b", "a%2Fb", ".", "a.1", "a_1", "caf\u00e9", "\u00e9" * 200, "\u00e9" * 201]


def close(found, name):
    return relative_error(np.asarray(found), RIGHT[name]) < 1e-5


def load_torch_file(path):
    """As torch.load would, for tensors that fill their storage."""
    archive = zipfile.ZipFile(path)

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return lambda values=None, offset=0, shape=(), *_: (
                values is not None and (values.reshape(shape))
            )

        def persistent_load(self, key):
            return np.frombuffer(archive.read(f"archive/data/{key[2]}"), "<f4")

    return Reader(archive.open("archive/data.pkl")).load()


def test_tsv_has_the_id_and_then_the_mean_with_all_its_digits():
    text = succeed(*JOB).stdout
    assert ids_of(text) == NAMES
    assert all(
        close(row, f"{name}/mean/2") for name, row in zip(NAMES, numbers_of(text), strict=True)
    )
    succeed(*JOB, "-o", "out.npy")
    assert np.array_equal(np.load("out.npy"), numbers_of(text))
    assert Path("out.ids.txt").read_text().split() == NAMES


def test_rows_of_several_layers_line_up_in_tsv_and_npy():
    job = [*JOB, "--include", "per_tok", "--layers", "2,-3"]
    succeed(*job, "-o", "out.npy")
    array = np.load("out.npy", mmap_mode="r")
    assert array.shape == (23 + 1 + 141, 2, 48)
    assert close(array[:23, 0], "short/per_tok/0")
    assert close(array[24:, 1], "long/per_tok/2")
    text = succeed(*job).stdout
    assert np.array_equal(numbers_of(text, skip=2), array.reshape(-1, 96))
    labels = ["\t".join(line.split("\t")[:2]) for line in text.splitlines()]
    assert labels == Path("out.ids.txt").read_text().splitlines()
    assert labels[22:25] == ["short\t23", "single\t1", "long\t1"]


@pytest.mark.parametrize(
    ("options", "path", "name"),
    [
        ([], "single", "single/mean/2"),
        (["--include", "per_tok"], "single", "single/per_tok/2"),
        (["--include", "contacts"], "short", "short/contacts"),
        (["--layers", "1,2"], "short/1", "short/mean/1"),
        (["--include", "bos,mean"], "short/bos", "short/bos/2"),
    ],
)
def test_hdf5_is_keyed_by_id_in_the_input_s_order(options, path, name):
    succeed(*JOB, *options, "-o", "out.h5")
    with h5py.File("out.h5") as file:
        assert list(file) == NAMES
        assert file[path].dtype == np.float32
        assert close(file[path], name)
        assert (file.attrs["rt_format_version"], file.attrs["layers"][-1]) == (1, 2)
    assert sorted(os.listdir()) == ["out.h5", "out.h5.rt.json"]


def test_a_folder_has_esm_extract_s_files_under_esm_extract_s_options():
    options = ["--repr_layers", 0, -1, "--include", "mean", "per_tok", "bos", "contacts"]
    succeed(
        "embed", *options, *JOB[1:], "--toks_per_batch", 64, "--nogpu", "-o", "out", backend=None
    )
    assert sorted(os.listdir("out")) == ["long.pt", "short.pt", "single.pt"]
    saved = load_torch_file("out/short.pt")
    assert saved["label"] == "short"
    assert close(saved["contacts"], "short/contacts")
    for key, kind in {"": "per_tok", "mean_": "mean", "bos_": "bos"}.items():
        assert list(saved[f"{key}representations"]) == [0, 2]
        assert close(saved[f"{key}representations"][2], f"short/{kind}/2")


def test_a_list_stops_before_the_file_and_prott5_embedder_s_options_work():
    clean = succeed(*JOB, "--include", "per_tok").stdout
    assert succeed(*JOB[:-1], "--include", "per_tok", PROTEINS).stdout == clean
    assert succeed(*JOB[:-1], "--layers", 2, PROTEINS, "--per_protein", 0).stdout == clean
    assert succeed(*JOB[:-1], "-i", PROTEINS, "--per_protein", 1).stdout == succeed(*JOB).stdout


def test_an_ini_file_takes_the_same_keys_and_flags_beat_it():
    ini = f"[embed]\ninput = {PROTEINS}\nrepr_layers = 0, 1\ninclude = per_tok\n"
    job = [*JOB[:-1], "--conf", write(ini, "a.ini")]
    assert numbers_of(succeed(*job).stdout, skip=2).shape == (165, 96)
    assert succeed(*job, "--layers", -1, "--per-protein", 1).stdout == succeed(*JOB).stdout


def test_ids_are_never_paths_and_never_merge():
    content = "".join(f">{name} about it\nMK\n" for name in ODD_IDS).encode() + b">na\xefve\nMK\n"
    Path("work").mkdir()
    embed(content, "-o", "work/out/")
    embed(content, "-o", "work/out.h5")
    assert sorted(os.listdir("work")) == ["out", "out.h5", "out.h5.rt.json", "out.rt.json"]
    labels = [load_torch_file(path)["label"] for path in Path("work/out").iterdir()]
    assert sorted(labels) == sorted([*ODD_IDS, "na\u00efve"])
    with h5py.File("work/out.h5") as file:
        assert list(file)[:7] == ["%2E.%2Fup", "a%2Fb", "a%252Fb", "%2E", *ODD_IDS[4:7]]
        assert [each.attrs["id"] for each in file.values()] == [*ODD_IDS, "na\u00efve"]
        assert file["a.1"].attrs["header"] == "a.1 about it"


def test_jobs_can_share_a_folder_whose_parents_are_new():
    words = command("embed", "--model", ESM2, "-o", "a/b/out/")
    first = subprocess.Popen(words, stdin=subprocess.PIPE)
    first.stdin.write(b">other\nMK\n" + b"#\n" * 50_000)
    first.stdin.flush()
    while not list(Path().glob("a/b/out.rt-spool*")) and first.poll() is None:
        time.sleep(0.01)
    succeed(*JOB, "-o", "a/b/out/")
    first.stdin.close()
    assert (first.wait(60), sorted(os.listdir("a/b"))) == (0, ["out", "out.rt.json"])
    assert sorted(os.listdir("a/b/out")) == ["long.pt", "other.pt", "short.pt", "single.pt"]


def test_a_file_that_is_replaced_keeps_its_mode():
    Path("out.h5").touch(0o600)
    succeed(*JOB, "-o", "out.h5", "--include", "mean", "--include", "bos")
    assert Path("out.h5").stat().st_mode & 0o777 == 0o600
    with h5py.File("out.h5") as file:
        assert list(file["short"]) == ["bos", "mean"]


def test_a_folder_that_exists_keeps_its_other_files():
    Path("out.d").mkdir()
    Path("out.d/notes").write_text("mine")
    succeed(*JOB, "-o", "out.d")
    assert sorted(os.listdir("out.d")) == ["long.pt", "notes", "short.pt", "single.pt"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--layers", 33], "--layers: there is no layer 33; this model has 0 to 2"),
        (["--layers", -4], "there is no layer -4"),
        (["--layers", "last"], "expected one or more whole numbers, not 'last'"),
        (["--include", "means"], "expected one or more of 'mean', 'per_tok', 'bos' or 'contacts'"),
        (["--include", "mean,bos"], "TSV holds just one"),
        (["--include", "contacts", "-o", "a.npy"], "a .npy file holds just one"),
        (["--include", "mean", "--per_protein", 1], "--per_protein: this cannot go with --include"),
        (["--include", "contacts", "--long", "window", "-o", "a.h5"], "cannot go with --long"),
        (["--max-length", 9], "give --long window, truncate or skip too"),
        (["--format", "h5"], "give -o"),
        (["--format", "npy", "-o", "/dev/null"], "needs a regular file"),
        (["-o", "out.dat"], "or give --format"),
        (["-o", "missing/out.h5"], "missing/out.h5: cannot create"),
        (["more.fasta"], "unexpected argument 'more.fasta'"),
        (["-i", "more.fasta"], "the input is given twice"),
        (["--tokens", "1,2"], "not both"),
        (["--model", T5, "--include", "bos"], "ProtT5 has no start token"),
        (["--model", T5, "--keep-gaps"], "ProtT5 has no token for a gap"),
        (["--model", ESMC, "--include", "contacts", "-o", "a.h5"], "ESM-C model has no contact"),
    ],
)
def test_a_bad_option_is_refused(options, words):
    refuse(2, words, *JOB, *options)


def test_the_input_is_never_replaced():
    for name, output in {"in.txt": "in.txt", "in.ids.txt": "in.npy"}.items():
        job = ["embed", "--model", ORIGINAL, write({"a": "MK"}, name), "-o", output]
        refuse(2, "the output would replace the input", *job)


@pytest.mark.parametrize(("output", "limit"), [("o.h5", 1000), ("o.h5", 40_000), ("o.npy", 1000)])
def test_a_full_disk_is_an_error_and_the_old_output_stays(output, limit):
    """The spool is under 40,000 bytes, and the HDF5 file over that."""
    write({f"p{i}": "MK" for i in range(150)})
    Path(output).write_text("old")

    # HDF5 keeps what it could not close.
    leaky = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    job = ["embed", "--model", ESM2, "in.fasta", "-o", output]
    done = run(*job, **small_disk(limit), env=leaky)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "cannot write: File too large" in done.stderr
    assert Path(output).read_text() == "old"
    assert not list(Path().glob("*.rt-part"))


def test_results_stream_and_a_stopped_job_leaves_nothing():
    words = command("embed", "--model", ESM2, "--batch", 100, "-o", "out.h5")
    job = subprocess.Popen(words, stdin=subprocess.PIPE, bufsize=0)
    spool = Path("out.h5.rt-spool")
    for number in range(10**6):
        job.stdin.write(f">{number}\n{random_protein(50, number)}\n".encode())
        if spool.exists() and spool.stat().st_size > 0:
            break
    assert os.listdir() == [spool.name]
    job.send_signal(signal.SIGTERM)
    job.stdin.close()
    assert (job.wait(60), os.listdir()) == (-signal.SIGTERM, [])
