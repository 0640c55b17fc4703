"""Every reader refuses compressed input that is not whole, and names a format that is not text."""

import bz2
import gzip
import lzma
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import pytest

import genolewm
import rna
from harness import DATA, TINY, output_of, refuse, run, succeed, usually
from variants import FOLDER as CARBON

ESM = ["--model", DATA / "protein-tiny/esm2-hub"]
CFDNA = ["--model", TINY]
GENERATE = ["generate", *CFDNA, "--seed", 1]
VARIANTS = ["score", "--model", CARBON / "tied", "--window-size", 48]
TRAIN = ["train", "--seed", 1, "--steps", 1, "--batch", 2, "--validation", 0.3]
SMALL = ["--width", 32, "--layers", 1, "--inner", 8]
VAE = ["embed", "--model", DATA / "supercon-tiny"]
ROLLOUT = ["rollout", *genolewm.MODEL, *genolewm.EDITS]

PROTEINS = ">a\nMKT\n>b\nWP\n>c\nMKV\n"
DNA = "GATTCGGACTTAGCCGTAAGCTTGACCGTG"
REFERENCE = "".join(f">{name}\n{DNA}\n" for name in "123")
READS = "".join(f"@r{i}\n{DNA[i:]}\n+\n{'5' * (30 - i)}\n" for i in range(6))
VCF = "##fileformat=VCFv4.2\n##contig=<ID=1>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
VCF += "".join(f"1\t{at}\t.\t{DNA[at - 1]}\t{DNA[at - 1]}C\t.\t.\t.\n" for at in range(1, 10))
FORMULAS = "formula,tc\nMgB2,39\nNb3Sn,18.3\nPb,7.2\nNbN,16\nV3Si,17\n"
CHAINS = rna.chains_of(6)

# The text, or the file that holds it; and the command, in which "@" is the input.
READERS = {
    "INI": ("[generate]\ngc = 0.5\nff = 0.1\n", [*GENERATE, "-n", 1, "--length", 3, "--conf", "@"]),
    "proteins": (PROTEINS, ["embed", *ESM, "@"]),
    "wild type": (">a\nMK\nTA\nYI\n", ["score", *ESM, "--sequence", "@"]),
    "mutants": ("mutant\nM1A\nK2C\nT3W\n", ["score", *ESM, "--sequence", "MKT", "--mutants", "@"]),
    "DNA": (REFERENCE, ["embed", "--model", CARBON / "tied", "--layers", 1, "@"]),
    "VCF": (VCF, [*VARIANTS, "--fasta", "ref.fa", "--vcf", "@"]),
    "BCF": (Path("raw"), [*VARIANTS, "--fasta", "ref.fa", "--vcf", "@"]),
    "reference": (REFERENCE, [*VARIANTS, "--variant", "1:1:G:A", "--fasta", "@"]),
    "window": (Path("window.fa"), [*ROLLOUT, "--window-fasta", "@"]),
    "reads": (READS, ["score", *CFDNA, "@"]),
    "qualities": (READS, [*GENERATE, "-n", 1, "--length", 9, "--quality-profile", "@"]),
    "lengths": ("length,count\n3,1\n5,2\n7,2\n", [*GENERATE, "-n", 1, "--length", "@"]),
    "conditions": ("length,gc\n4,0.4\n5,0.5\n8,0.6\n", [*GENERATE, "--conditions", "@"]),
    "corpus": (READS, [*TRAIN, "--model", "random:cfdna", *SMALL, "--heads", 1, "--data", "@"]),
    "formulas": (FORMULAS, [*VAE, "@", "--known", "table.csv"]),
    "known": (FORMULAS, [*VAE, "table.csv", "--known", "@"]),
    "RNA": (
        ">a\nGAAAC\n>b\nGGAC\n>c\nACGU\n",
        ["fold", "--model", "model", "--format", "tsv", "@"],
    ),
    "labels": (Path("labels.csv"), ["score", "c_6.pdb", "--truth", "@"]),
    "PDB": (Path("c_6.pdb"), ["score", "--truth", "labels.csv", "@"]),
}
READ_TWICE = {"reference", "conditions", "corpus", "RNA", "labels", "PDB"}


def bgzf_block(data):
    """By section 4.1 of the SAM specification"""
    packed = zlib.compress(data, wbits=-15)
    start = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(packed) + 25)
    return start + packed + struct.pack("<II", zlib.crc32(data), len(data))


def blocks_of(data):
    """Three that end with a line where they can, and the empty one."""
    lines = data.splitlines(keepends=True)
    if len(lines) < 3:
        lines = [data[i : i + 1] for i in range(len(data))]
    ends = [len(lines) * i // 3 for i in range(4)]
    return [bgzf_block(b"".join(lines[ends[i] : ends[i + 1]])) for i in range(3)] + [
        bgzf_block(b"")
    ]


def input_of(reader):
    genolewm.write_inputs()
    Path("ref.fa").write_text(REFERENCE)
    Path("in.vcf").write_text(VCF)
    Path("c_6.pdb").write_text(rna.pdb_text(*CHAINS["c_6"]))
    rna.write_labels(CHAINS)
    Path("table.csv").write_text(FORMULAS)
    if reader == "RNA":
        rna.write_model(rna.TINY | {"num_blocks": 1, "num_ipa_blocks": 1})
    if reader == "BCF":
        output_of("bcftools", "view", "-Ou", "-o", "raw", "in.vcf")
    text = READERS[reader][0]
    return text.read_bytes() if isinstance(text, Path) else text.encode()


def read(reader, data, is_piped=False, output="out"):
    name = "in.pdb.gz" if reader == "PDB" else "in.gz"
    Path(name).write_bytes(data)
    with subprocess.Popen(["cat", name], stdout=subprocess.PIPE) as writer:
        given = "/dev/stdin" if is_piped else name
        words = [given if word == "@" else word for word in READERS[reader][1]]
        return run(*words, "--threads", 1, "-o", output, stdin=writer.stdout)


@pytest.mark.parametrize(
    ("reader", "is_piped"),
    usually(
        [(reader, False) for reader in READERS] + [("VCF", True), ("BCF", True), ("reads", True)],
        [
            (each, way)
            for each in READERS
            for way in (False, True)
            if not way or each not in READ_TWICE
        ],
    ),
)
def test_bgzf_that_is_cut_or_zeroed_at_any_block_is_refused(reader, is_piped):
    blocks = blocks_of(input_of(reader))
    whole = b"".join(blocks)
    done = read(reader, whole, is_piped, "whole")
    assert done.returncode == 0, done.stderr
    cuts = [b"".join(blocks[:count]) for count in (1, 2, 3)]
    hole = cuts[0] + bytes(len(blocks[1])) + b"".join(blocks[2:])
    for data in [*cuts, *(cut.ljust(len(whole), b"\0") for cut in cuts), hole]:
        done = read(reader, data, is_piped)
        assert (done.returncode, Path("out").exists()) == (2, False), done.stderr
        assert "cut short" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("size", [2, 17, 18, -9, -8, -1])
def test_gzip_that_is_cut_is_refused(size):
    Path("in.gz").write_bytes(gzip.compress(PROTEINS.encode())[:size])
    refuse(2, "in.gz: it is damaged or has been cut short", "embed", *ESM, "in.gz")


def test_files_that_were_joined_are_read_to_the_end():
    data = PROTEINS.encode()
    clean = succeed("embed", *ESM, "-", input=PROTEINS).stdout
    for pack in (gzip.compress, lambda part: bgzf_block(part) + bgzf_block(b"")):
        Path("in.gz").write_bytes(pack(data[:9]) + pack(b"") + pack(data[9:]))
        assert succeed("embed", *ESM, "in.gz").stdout == clean


@pytest.mark.parametrize("kind", ["-Ou", "-Ob", "-Oz"])
def test_bcftools_can_be_piped_in(kind):
    input_of("VCF")
    job = [*VARIANTS, "--fasta", "ref.fa", "--format", "tsv", "--vcf"]
    with subprocess.Popen(["bcftools", "view", kind, "in.vcf"], stdout=subprocess.PIPE) as writer:
        assert succeed(*job, "-", stdin=writer.stdout).stdout == succeed(*job, "in.vcf").stdout


def test_a_format_that_is_not_text_is_named():
    Path("reads.fq").write_text(READS)
    output_of("samtools", "import", "-o", "reads.bam", "reads.fq")
    with zipfile.ZipFile("book", "w") as book:
        book.writestr("[Content_Types].xml", "<Types/>")
    forms = {
        "BAM": Path("reads.bam").read_bytes(),
        "xlsx": Path("book").read_bytes(),
        "this is bzip2-compressed data": bz2.compress(READS.encode()),
        "XZ": lzma.compress(READS.encode()),
    }
    for name, data in forms.items():
        Path("in").write_bytes(data)
        refuse(2, name, "score", *CFDNA, "in", "-o", "out")
        refuse(2, name, *VARIANTS, "--variant", "1:1:G:A", "--fasta", "in")


def test_a_name_that_htslib_would_take_for_an_address_is_a_file_s():
    """htslib reads "data:,TEXT" as that text."""
    input_of("VCF")
    Path("data:,v").write_text(VCF)
    Path("data:,f").write_text(REFERENCE)
    job = [*VARIANTS, "--format", "tsv"]
    clean = succeed(*job, "--vcf", "in.vcf", "--fasta", "ref.fa").stdout
    assert succeed(*job, "--vcf", "data:,v", "--fasta", "data:,f").stdout == clean
