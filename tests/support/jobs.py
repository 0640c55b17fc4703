"""Small long jobs of every family, and comparing their outputs."""

import gzip
import json
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py

import genolewm
import rna
import variants
from harness import TINY, command, succeed
from proteins import ESM2, SHORT, random_protein, write
from training import SUPERCON, write_table

CARBON = variants.FOLDER / "tied"
VAE = ["--model", SUPERCON / "checkpoint_best.pt", "--known", "table.csv"]


def random_dna(length, seed):
    return "".join(random.Random(f"{length} {seed}").choices("ACGT", k=length))


def reads(count=23):
    return ["generate", "--model", TINY, "--seed", 5, "-n", count, "--length", "normal:20,4"]


def read_scores():
    write({f"r{i}": random_dna(8 + 3 * i, i) + "N" * (i == 4) for i in range(11)})
    return ["score", "--model", TINY, "in.fasta"]


def proteins(count=11):
    """With an id that repeats across shards, and a record that is skipped."""
    records = {
        f"p{i % (count - 2)} about {i}": random_protein(5 + i * 7 % 40, i) for i in range(count)
    }
    write({"empty": ""} | records)
    return ["embed", "--model", ESM2, "in.fasta"]


def every_mutant():
    return ["score", "--model", ESM2, "--sequence", SHORT[:7]]


def mutant_table():
    rows = ["M1A", "M1C", "K2W", "W9A", "T3G:A4P", "A4A", "Y5C", "I6L", "I6V"]
    Path("in.csv").write_text("mutant;note\n" + "".join(f"{row};x\n" for row in rows))
    return [*every_mutant(), "--mutants", "in.csv"]


def dna():
    write({f"d{i % 6} {i}": random_dna(12 + 9 * i, i) + "!" * (i == 2) for i in range(8)})
    return ["embed", "--model", CARBON, "in.fasta"]


def continuations():
    return [
        "generate",
        "--model",
        CARBON,
        "--seed",
        2,
        "--length",
        12,
        "-n",
        5,
        "--prompt",
        "ACGTAC",
    ]


def prompts():
    write({"a": "ACGTAC", "bad": "AC!T", "b": "TTGACAGGATCC"})
    return [*continuations()[:-2], "--prompts", "in.fasta"]


def calls(count=12, info="."):
    """With two ALTs, and records that cannot be scored."""
    shutil.copy(variants.FOLDER / "genome.fasta", "ref.fa")
    bases = variants.GENOME["chr1"]
    sites = [(at + 1, bases[at]) for at in range(60, len(bases)) if bases[at] in "ACGT"][:count]
    found = [f"chr1:{at}:{ref}:{'ACGT'.replace(ref, '')[at % 3]}" for at, ref in sites]
    found[3] += ",<DEL>"
    variants.write_vcf([*found[:6], "chr9:5:A:C", *found[6:]])
    Path("in.vcf").write_text(Path("in.vcf").read_text().replace("\t.\n", f"\t{info}\n"))
    return [*variants.JOB, "--window-size", 96]


def surprises():
    genolewm.write_inputs()
    return genolewm.SCORE


def formulas():
    write_table()
    return ["generate", *VAE, "--seed", 3, "-n", 7]


def materials(task):
    write_table()
    Path("in.csv").write_text("formula,tc\nMgB2,39\nXx2,1\nNb3Sn,18\nPb,7\nMgB2,38\nNbN,16\n")
    return [task, *VAE, "in.csv"]


def rnas(count=7):
    """With an id that repeats across shards, and a record that is skipped."""
    records = {f"r{i % (count - 1)} {i}": rna.letters_of(5 + i * 3 % 8) for i in range(count)}
    return ["fold", "--model", rna.write_model(), rna.write_fasta({"bad": "AC!U"} | records)]


def structures():
    """The truth lacks one of the chains."""
    chains = rna.chains_of(*range(5, 13))
    bent = {key: (letters, coil**2 / 9) for key, (letters, coil) in list(chains.items())[1:]}
    return ["score", rna.write_labels(chains), "--truth", rna.write_labels(bent, "truth.csv")]


def hdf5_content(path):
    """Every object in order, with its attributes and numbers."""

    def describe(item):
        attributes = {key: str(value) for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            return attributes, item.dtype.str, item.shape, item[...].tobytes()
        return attributes, [(key, describe(each)) for key, each in item.items()]

    with h5py.File(path) as file:
        return describe(file)


def content(path):
    """What a user gets from an output, in a form that can be compared."""
    path = Path(path)
    if path.is_dir():
        return {each.name: each.read_bytes() for each in path.iterdir()}
    if path.suffix == ".h5":
        return hdf5_content(path)
    if path.suffix == ".npy":
        return path.read_bytes(), path.with_suffix(".ids.txt").read_bytes()
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def receipt(path):
    return json.loads(Path(f"{path}.rt.json").read_text())


def saved_records(state):
    """By the first line of a state file; 0 if there is none."""
    try:
        return json.loads(Path(state).read_bytes().split(b"\n")[0])["counts"]["records"]
    except FileNotFoundError:
        return 0


def placed(folder, job):
    """An argument that starts with @ names a file in the folder."""
    Path(folder).mkdir(exist_ok=True)
    return [f"{folder}/{word[1:]}" if str(word)[0] == "@" else word for word in job]


def run_in(folder, job, *arguments, **options):
    return succeed(*placed(folder, [*job, *arguments]), "--threads", 1, **options)


def outputs_in(folder):
    return sorted(path.name.removesuffix(".rt.json") for path in Path(folder).glob("*.rt.json"))


def contents_of(folder):
    return {name: content(f"{folder}/{name}") for name in outputs_in(folder)}


def all_bytes(folder):
    """Of every file but the records, which have times in them."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {
        str(path.relative_to(folder)): None if path.name.endswith(".rt.json") else path.read_bytes()
        for path in files
    }


def start(job, **options):
    return subprocess.Popen(
        command(*job, "--threads", 1), stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_records(running, state):
    """Until the job has saved some in a file that matches `state`."""
    while not any(saved_records(path) for path in Path().glob(state)):
        assert running.poll() is None, running.stderr.read()
        time.sleep(0.002)


def interrupt(job, state, number=signal.SIGKILL, **options):
    with start([*job, "--save-seconds", 0], **options) as running:
        wait_for_records(running, state)
        running.send_signal(number)
        assert running.wait() == -number
        return running.stderr.read()
