"""Has a release write one small sample of each stored format, as tests/data/stored/VERSION.tar.xz.

    RT_BUILD=THE_RELEASE'S_BUILD PYTHONPATH=tests/support python tests/stored/make_samples.py

With the argument `reread` it writes VERSION-reread.tar.xz: jobs on input that 0.1.0 read otherwise
than later versions do.

The archive has a folder for each sample, with its inputs and a `command.json`. `data` there is a
link to tests/data, and `model` is the seeded BetaRho; the tests make both anew.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import genolewm
import jobs
import rna
import training
import variants
from harness import BUILD, ROOT, TINY, command, run, succeed
from proteins import ESM2, random_protein

DATA = ROOT / "tests/data"
# So that another processor computes nearly the same numbers
EXACT = ["--precision", "f32", "--set", "cpu.isa=portable"]
SEVERAL = ["--plugin-path", BUILD / "tests/several", "--backend", "several", "--device", "all"]


def repeat_deletions():
    """Each drops the last base of a run, so its left-aligned form is another."""
    job = jobs.calls()
    bases = variants.GENOME["chr1"]
    ends = [at for at in range(60, 380) if bases[at - 2 : at + 1] == bases[at] * 3]
    variants.write_vcf(f"chr1:{at}:{bases[at] * 2}:{bases[at]}" for at in ends)
    return job


def long_mutants():
    """Of a protein that is past the trained length"""
    letters = random_protein(1100)
    rows = [f"{letters[at]}{at + 1}P" for at in range(5, 1100, 180)]
    Path("in.csv").write_text("\n".join(["mutant", *rows, ""]))
    options = ["--method", "wild-type", "--long", "window"]
    return ["score", "--model", ESM2, "--sequence", letters, "--mutants", "in.csv", *options]


JOBS = {
    "reads.fasta": lambda: jobs.reads(24),
    "pairs.fastq.gz": lambda: [
        *jobs.reads(24),
        *["--paired", 30, "--truth", "@truth.tsv", "--report", "@qc.html"],
    ],
    "read_scores.csv": jobs.read_scores,
    "proteins.h5": lambda: [*jobs.proteins(), "--include", "mean,contacts"],
    "proteins.npy": jobs.proteins,
    "protein_folder": jobs.proteins,
    "mutants.csv": lambda: [*jobs.every_mutant(), "--heatmap", "@map.svg"],
    "mutant_table.csv": lambda: [*jobs.mutant_table(), "--scoring-strategy", "masked-marginals"],
    "wild_type.tsv.gz": long_mutants,
    "dna.tsv": jobs.dna,
    "calls.vcf.gz": repeat_deletions,
    "calls.tsv": repeat_deletions,
    "surprises.jsonl": jobs.surprises,
    "formulas.tsv": jobs.formulas,
    "rna_folder": jobs.rnas,
    "rnas.pdb": jobs.rnas,
}


def table_of(text, name="in.csv"):
    Path(name).write_text(text)
    return name


def conditions(header, first_row=""):
    rows = "".join(f"{10 + i},{30 + i}\n" for i in range(12))
    table = table_of(f"{header}\n{first_row}{rows}")
    return ["generate", "--model", TINY, "--seed", 5, "--conditions", table]


def histogram(text):
    return [*jobs.reads(12)[:-1], table_of(text)]


def mutants(header, *rows):
    usual = [f"{each},1" for each in ("M1C", "K2W", "T3G", "A4P", "Y5C", "I6L", "I6V")]
    return [*jobs.every_mutant(), "--mutants", table_of("\n".join([header, *rows, *usual, ""]))]


def families(task):
    job = jobs.materials(task)
    table_of("formula,tc\nBi2223,110\nMgB2,39\nNb3Sn,18\nPb,7\nY123,92\nNbN,16\nV3Si,17\nNb,9\n")
    return job


def known_families():
    job = [*jobs.formulas(), "--near", "MgB2", "--tc", 39]
    training.write_table(training.MATERIALS | {"Y123": 92})
    return job


def paired_rnas():
    rows = "".join(f"r{i},GGGAA{'A' * i}CCC,(((..{'.' * i})))\n" for i in range(6))
    return ["fold", "--model", rna.write_model(), table_of("id,sequence,dot-bracket\n" + rows)]


PHRED_64 = "@r\nACGT\n+\nhfbB\n"
REREAD_JOBS = {
    "unit.tsv": lambda: conditions("length,GC (%)"),
    "error_row.tsv": lambda: conditions("length,note", "#N/A,x\n"),
    "two_lengths.tsv": lambda: conditions("length,size"),
    "lookalike.tsv": lambda: conditions("length,mean GC"),
    "uniq.tsv": lambda: histogram("     12 20\n     30 21\n      9 22\n"),
    "two_counts.tsv": lambda: histogram("length,count_a,count_b\n10,9,1\n20,1,9\n"),
    "phred.fastq": lambda: [*jobs.reads(12), "--quality-profile", table_of(PHRED_64, "q.fq")],
    "read_scores.tab": jobs.read_scores,
    "error_mutant.csv": lambda: mutants("mutant,fit", "#N/A,1"),
    "wide_mutant.csv": lambda: mutants("mutant,fit", "M1A,0,5"),
    "two_mutants.csv": lambda: mutants("mutant,hgvs_pro", "M1A,p.Lys2Trp"),
    "ditto.csv": lambda: mutants("mutant,note", 'M1A,"', 'K2R,"'),
    "mutants.tab": lambda: mutants("mutant,fit"),
    "families.csv": lambda: families("score"),
    "family_folder": lambda: families("embed"),
    "near.tsv": known_families,
    "formulas.csv": jobs.formulas,
    "paired_rna_folder": paired_rnas,
}


# Of a model that was trained
USES = {
    "cfdna": lambda: ["logits", "--tokens", "18,35,52,4,0,1"],
    "supercon": lambda: ["embed", "table.csv"],
    "betarho": lambda: ["fold", rna.write_fasta({"a": "GGAUC"}, "a.fa"), "--format", "tsv"],
}


def keep_command(words):
    words = [str(word).replace(str(DATA), "data") for word in words]
    Path("command.json").write_text(json.dumps(words) + "\n")
    return words


def leave_unfinished(job):
    """Kills it, in the folder `unfinished`, as it saves for the first time after some records."""
    words = [*jobs.placed("unfinished", job), "--threads", 1, "--save-seconds", 0]
    words += [] if "unknown" in run(*words, "--batch", 1).stderr else ["--batch", 1]
    for rename in range(1, 20):
        shutil.rmtree("unfinished")
        Path("unfinished").mkdir()
        killer = ["strace", "-f", "-o/dev/null", f"-einject=/^rename:signal=KILL:when={rename}"]
        subprocess.run([*killer, *command(*words)], check=False, stderr=subprocess.DEVNULL)
        if any(map(jobs.saved_records, Path("unfinished").rglob("*.state"))):
            return
    raise AssertionError(f"{words} saves no progress")


def write_job(name):
    job = keep_command([*(JOBS | REREAD_JOBS)[name](), *EXACT, "-o", f"@{name}"])
    jobs.run_in("whole", job)
    for shard in "01":
        jobs.run_in(shard, job, "--shard", f"{shard}/2")
    leave_unfinished([*job, "--shard", "1/2"])


def write_lanes():
    job = keep_command([*jobs.reads(90), *EXACT, "-o", "@reads.fasta"])
    jobs.run_in("whole", job)
    leave_unfinished([*job, *SEVERAL])


def write_variant_cache():
    job = keep_command([*jobs.calls(4), *EXACT, "--cache", "cache", "-o", "@calls.tsv"])
    jobs.run_in("whole", job)


def sparse_start(family):
    """The start of a job from a model whose large matrices are zero, and so compress well."""
    if family == "betarho":
        rna.write_model(folder="start")
        labels = rna.write_labels(rna.chains_of(5, 6), atoms="atoms.csv")
        options = ["--data", labels, "--frame-atoms", "atoms.csv", "--seed", 1, "--validation", 0]
        job = ["train", "--model", "start", *options]
    else:
        training.train(family, "start", "--steps", 1)
        Path("start/state.safetensors").unlink()
        job = training.job_for(family, start="start")
    with safe_open("start/model.safetensors", "np") as file:
        metadata = file.metadata()
    weights = load_file("start/model.safetensors")
    for each in weights.values():
        if each.ndim > 1 and each.size > 2000:
            each.fill(0)
    save_file(weights, "start/model.safetensors", metadata)
    return job


def write_training(family, more_rows=""):
    """`stopped` has had one step. `whole` has the figures of three."""
    start = sparse_start(family)
    if more_rows:
        table_of(Path("table.csv").read_text() + more_rows, "table.csv")
    job = keep_command([*start, *EXACT, "--schedule", "constant", "--check-every", 1])
    succeed(*job, "--steps", 1, "-o", "stopped")
    succeed(*job, "--steps", 3, "-o", "whole")
    for each in Path("whole").glob("*.safetensors"):
        each.unlink()
    use = [*USES[family](), "--model", "stopped", *EXACT]
    Path("use.json").write_text(json.dumps(use) + "\n")
    Path("used.tsv").write_text(succeed(*use).stdout)


def write_reports():
    genolewm.write_inputs()
    model = ["--model", "data/cfdna-tiny"]
    generate = ["generate", *model, "-n", 4, "--length", 8, "--seed", 1]
    plan = ["--target-fasta", "target.fa", "--horizon", 1, "--samples", 4, "--elite", 2]
    commands = {
        "bench": ["bench", *generate, "--runs", 8, "--timing-only", "--json"],
        "compare": ["bench", "compare", "bench.json", "bench.json", "--threshold", 1000, "--json"],
        "quality": ["bench", "quality", "logits", *model, "--tokens", "18,35,52,4", "--json"],
        "estimate": ["estimate", *generate, "--measured", "bench.json", "--json"],
        "profile": [*generate, "-o", "/dev/null", "--profile-json", "/dev/stdout"],
        "plan": ["plan", *genolewm.MODEL, *genolewm.WINDOW, *plan, "--edge-margin", 4, "--seed", 1],
    }
    for name, words in commands.items():
        commands[name] = keep_command(words)
        report = succeed(*commands[name], "--threads", 1).stdout
        Path(f"{name}.json").write_text(report.replace(str(BUILD), "build"))
    Path("command.json").write_text(json.dumps(commands) + "\n")


def write_calibration():
    shutil.copy(genolewm.FOLDER / "calibration.json", ".")
    job = [*jobs.surprises(), *EXACT, "--method", "surprise", "-o", "@scores.tsv"]
    job += ["--calibration", "calibration.json"]
    jobs.run_in("whole", keep_command(job))


def without_owner(member):
    if Path(member.name).parts[2:] in [("data",), ("model",)]:
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    samples = {f"jobs/{name}": (write_job, name) for name in JOBS}
    samples |= {f"training/{name}": (write_training, name) for name in USES}
    for write in (write_lanes, write_variant_cache, write_reports, write_calibration):
        samples[f"other/{write.__name__.removeprefix('write_')}"] = (write,)
    version = succeed("--version").stdout.split()[1]
    if sys.argv[1:] == ["reread"]:
        version += "-reread"
        samples = {f"jobs/{name}": (write_job, name) for name in REREAD_JOBS}
        samples["training/families"] = (write_training, "supercon", "Bi2223,110\n")
    (DATA / "stored").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as root,
        tarfile.open(DATA / f"stored/{version}.tar.xz", "w:xz") as archive,
    ):
        for name, (write, *arguments) in samples.items():
            folder = Path(root, name)
            folder.mkdir(parents=True)
            (folder / "data").symlink_to(DATA)
            with contextlib.chdir(folder):
                write(*arguments)
            archive.add(folder, name, filter=without_owner)


if __name__ == "__main__":
    main()
