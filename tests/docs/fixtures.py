"""The files that the manual's examples name: small inputs, and tiny models for the real ones."""

import gzip
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import esmfold
import fine_tunes
import genolewm
import plasma
import rhofold
import rna
import training
import variants
from harness import BUILD, ROOT, TINY, succeed
from jobs import random_dna

PROTEINS = ROOT / "tests/data/protein-tiny"
CARBON = variants.FOLDER / "tied"
ADAPTER = "adapter_config.json"
HUB = {
    "eabhaseq/cfdna-gen": TINY,
    "facebook/esm2_t6_8M_UR50D": PROTEINS / "esm2-hub",
    "facebook/esm2_t33_650M_UR50D": PROTEINS / "esm2-hub",
    "Rostlab/prot_t5_xl_half_uniref50-enc": PROTEINS / "t5",
    "HuggingFaceBio/Carbon-500M": CARBON,
    "cuhkaih/rhofold": rhofold.FOLDER,
}


def write_hub(cache):
    commit = "0" * 40
    for name, folder in (HUB | {"facebook/esmfold_v1": esmfold.write_model()}).items():
        repository = cache / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)


def write_models():
    for name, folder in {"cfdna-gen": TINY, "carbon": CARBON, "geno-lewm": genolewm.FOLDER}.items():
        shutil.copytree(folder, name)
    rna.write_model(folder="betarho")
    training.train("supercon", "vae", "--steps", 1, "--threads", 1)
    Path("table.csv").rename("formulas.csv")
    shutil.copytree(ROOT / "tests/data/bert-tiny", "bert")
    config = Path(shutil.copytree(ROOT / "tests/data/adapters/esm-lora", "my-lora"), ADAPTER)
    config.write_text(config.read_text().replace("/moved/away", "facebook/esm2_t6_8M_UR50D"))
    heads = ROOT / "tests/data/heads-tiny"
    shutil.copytree(heads / "esm-sequence", "classifier")
    shutil.copytree(heads / "esm-token", "tagger")
    shutil.copytree(heads / "prostt5", "prostt5")
    shutil.copy(heads / "3di.pt", "model.pt")
    Path("bigram").mkdir()
    save_file({"bigram.weight": np.eye(4, dtype="f4")}, "bigram/model.safetensors")


def compress(name):
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))


def write_dna():
    bases = list(random_dna(3000, 1))
    bases[99], bases[249:251], bases[1499] = "A", "CT", "G"
    genome = "".join(bases)
    rna.write_fasta({"chr17": genome}, "ref.fa")
    rna.write_fasta({"window": genome[:300]}, "window.fa")
    rna.write_fasta({"target": genome[:150] + genome[450:600]}, "target.fa")
    rna.write_fasta({"a": genome[:60], "b": genome[60:150]}, "dna.fasta")
    variants.write_vcf(["chr17:1500:G:A"])
    compress("in.vcf")
    Path("exons.bed").write_text("chr17\t1498\t1500\n")
    for name in ["sample.fastq", "run_R1.fastq", "run_R2.fastq"]:
        compress(training.write_reads(training.fragments(), name))


def write_plasma():
    plasma.write_reference(name="genome.fa")
    succeed("generate", "--fasta", "genome.fa", "-n", 500, "--paired", 50, "-o", "plasma.bam")
    succeed("generate", "--fasta", "ref.fa", "-n", 200, "--paired", 50, "-o", "sample.bam")


def write_proteins():
    shutil.copy(PROTEINS / "proteins.fasta", ".")
    shutil.copy(PROTEINS / "mutants.csv", "scan.csv")
    Path("wt.fasta").write_text("".join(Path("proteins.fasta").read_text().splitlines(True)[:2]))
    shutil.copytree(PROTEINS / "assays", "assays")
    rna.write_fasta({"a": "MKTAYIAKQR", "b": "MKTAWIAKQRG"}, "designs.fasta")
    fine_tunes.write_table("sequence,label", fine_tunes.families(), "labelled.csv")
    wild_type = Path("wt.fasta").read_text().split()[-1]
    measured = [(f"{old}{site}G", site / 8) for site, old in enumerate(wild_type, 1)]
    fine_tunes.write_table("mutant,fitness", measured, "measured.csv")
    Path("scan0.csv").write_text("mutant\nM0A\nK1W\n")


def write_rna():
    shutil.copy(rhofold.FOLDER / "query.a3m", ".")
    chains = rna.chains_of(8, 9, 10, 11)
    rna.write_fasta({key: letters for key, (letters, _) in chains.items()})
    rna.write_labels(chains)
    rna.write_labels(chains, "four.csv", "atoms.csv")
    bent = {key: (letters, 1.1 * coil) for key, (letters, coil) in chains.items()}
    rna.write_labels(bent, "predictions.csv")


def write_structure():
    """A prediction stands in for ubiquitin's crystal structure."""
    letters = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
    fasta = rna.write_fasta({"1UBQ": letters}, "1UBQ.fasta")
    succeed("fold", "--model", "esmfold", fasta, "--recycles", 0, "-o", "1UBQ.cif")


def write_inputs():
    """In the current folder"""
    write_hub(Path("hub"))
    write_models()
    write_dna()
    write_plasma()
    write_proteins()
    write_rna()
    write_structure()


def link_checkout():
    """Makes the current folder look like a built checkout. What is new in build/ stays here."""
    # CMake would install a link to these as a link.
    for name in ["conf", "docs"]:
        shutil.copytree(ROOT / name, name)
    for each in ROOT.iterdir():
        if each.name != "build" and not each.name.startswith(".") and not Path(each.name).exists():
            Path(each.name).symlink_to(each)
    Path("build").mkdir()
    for name in ["bin", "lib", "python", "share", "cmake_install.cmake", "CPackConfig.cmake"]:
        Path("build", name).symlink_to(BUILD / name)
