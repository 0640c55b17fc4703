"""Fragments come from where the truth says, in the numbers that the sample's genomes predict."""

import collections
import functools
import gzip
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import jobs
from harness import ROOT, command, output_of, refuse, run, small_disk, succeed
from plasma import (
    GAP,
    LENGTHS,
    generate,
    genome,
    is_near,
    kmer_shares,
    other_strand,
    records_of,
    truth,
    truth_in,
    write_bed,
    write_reference,
)

CALLED = LENGTHS | {"chr1": LENGTHS["chr1"] - (GAP.stop - GAP.start)}


def shares_of(copies):
    weights = {name: CALLED[name] * copies.get(name, 2) for name in CALLED}
    return {name: each / sum(weights.values()) for name, each in weights.items()}


@pytest.mark.tier("quick")
def test_a_fragment_is_the_reference_s_bases_at_its_place():
    found = truth("-n", 3000)
    for chrom, start, end, strand, bases in zip(
        *(found[key] for key in ("chrom", "start", "end", "strand", "sequence")), strict=True
    ):
        expected = genome()[chrom][start:end]
        assert bases == (expected if strand == "+" else other_strand(expected))
        assert "N" not in expected
    assert (found["end"] - found["start"] == found["length"]).all()
    assert is_near((found["strand"] == "-").sum(), 3000, 0.5)
    assert is_near((found["origin"] == "fetal").sum(), 3000, 0.1)
    assert set(found["chrom"]) == set(LENGTHS) - {"chrY"}


def test_bwa_maps_the_pairs_properly_and_where_the_truth_says():
    generate(
        "-n", 3000, "--paired", 75, "--quality-profile", "binned", "-o", "s.fq", "--truth", "t.tsv"
    )
    output_of("bwa", "index", "ref.fa", stderr=subprocess.DEVNULL)
    # By default bwa calls no pair of two nucleosomes proper, in real plasma too.
    sam = output_of("bwa", "mem", "-v", 0, "-I", "200,200,1000,1", "ref.fa", "s_R1.fq", "s_R2.fq")
    wanted = {row["id"]: row for row in truth_in("t.tsv")}
    right = collections.Counter()
    for name, flag, chrom, position, _, cigar, *_ in (
        line.split("\t") for line in sam.splitlines() if line[0] != "@"
    ):
        row, is_reverse, is_first = wanted[name], bool(int(flag) & 16), bool(int(flag) & 64)
        span = sum(map(int, re.findall(r"(\d+)[MD]", cigar)))
        end = int(position) - 1 + (span if is_reverse else 0)
        right[name] += (
            int(flag) & 2 == 2
            and (chrom, is_reverse == is_first) == (row["chrom"], row["strand"] == "-")
            and abs(end - int(row["end" if is_reverse else "start"])) <= 5
        )
    assert sum(count == 2 for count in right.values()) >= 0.98 * 3000


def test_the_built_in_profile_has_the_published_peaks_and_ends():
    noise = np.random.default_rng(1)
    write_reference(
        {"chr1": "".join(noise.choice([*"ACGT"], 200_000, p=[0.295, 0.205, 0.205, 0.295]))}
    )
    found = truth("-n", "120k", "--ff", 0.5)
    sizes = {
        origin: np.bincount(found["length"][found["origin"] == origin], minlength=1001)
        for origin in ("maternal", "fetal")
    }
    assert abs(sizes["maternal"].argmax() - 166) <= 1
    assert abs(sizes["fetal"].argmax() - 143) <= 1
    for rung in 112, 122, 133, 143:
        assert sizes["fetal"][rung] > 1.3 * sizes["fetal"][rung - 5]
    assert 320 < 250 + np.convolve(sizes["maternal"][250:], np.ones(31), "same").argmax() < 345
    assert 0.09 < sizes["maternal"][253:].sum() / sizes["maternal"].sum() < 0.15
    for ends in (
        [each[:4] for each in found["sequence"]],
        [other_strand(each[-4:]) for each in found["sequence"]],
    ):
        shares = kmer_shares(ends)
        by_chance = functools.reduce(np.kron, [[0.295, 0.205, 0.205, 0.295]] * 4)
        assert (shares / by_chance).argmax() // 4 == int("111", 4)  # CCC
        assert 0.28 < shares[64:128].sum() < 0.36


def counts_by_contig(*arguments):
    """Of reads in a BAM file, as a lab would count them."""
    generate(*arguments, "--length", 50, "-o", "s.bam")
    counts = output_of("sh", "-c", "samtools view s.bam | cut -f 3").split()
    return collections.Counter(counts)


@pytest.mark.tier(sanitized="full")
def test_a_z_score_finds_a_trisomy_and_passes_euploid_samples():
    count = 400_000
    share = {
        name: counts_by_contig("-n", count, "--sample", name, *more)["chr21"] / count
        for name, more in [(f"e{i}", []) for i in range(9)] + [("t", ["--trisomy", "21"])]
    }
    panel = [share[f"e{i}"] for i in range(6)]
    z = {name: (each - np.mean(panel)) / np.std(panel, ddof=1) for name, each in share.items()}
    assert z["t"] > 5
    assert all(abs(z[f"e{i}"]) < 3 for i in range(6, 9))
    # Against the other contigs it rises by 5%.
    assert is_near(share["t"] * count, count, shares_of({"chr21": 2.1, "chrY": 0})["chr21"])
    assert is_near(sum(panel) * count, 6 * count, shares_of({"chrY": 0})["chr21"])


@pytest.mark.parametrize(
    ("options", "copies"),
    [
        ("--ff 0.4 --fetal-sex male", {"chrX": 1.6, "chrY": 0.4}),
        ("--ff 0.4 --trisomy chr2,X", {"chr2": 2.4, "chrX": 2.4, "chrY": 0}),
        ("--ff 1 --fetal-sex male --trisomy chrY", {"chrX": 1, "chrY": 2}),
        ("--sex male --tumour-fraction 0.3", {"chrX": 1, "chrY": 1}),
    ],
)
def test_contigs_have_the_shares_that_their_copies_give(options, copies):
    counts = counts_by_contig("-n", 40_000, *options.split())
    for name, share in shares_of(copies).items():
        assert is_near(counts[name], 40_000, share), name


def test_a_segment_has_the_depth_that_its_copies_and_its_origin_give():
    write_bed(
        "cn.bed",
        ("chr1", 0, 20_000, 6),
        ("chr1", 20_000, 40_000, 0),
        ("chr1", 60_000, 80_000, "2|0", "tumor"),
        ("chr1", 80_000, 100_000, 1, "normal"),
        ("chr2", 0, 20_000, 2.5),
    )
    found = truth(
        "-n", "80k", "--tumour-fraction", "25%", "--copy-number", "cn.bed", "--length", 50
    )
    assert set(found["origin"]) == {"normal", "tumour"}
    depths = {
        ("chr1", 0): 3,
        ("chr1", 20): 1.5,
        ("chr1", 60): 2,
        ("chr1", 80): 1,
        ("chr2", 0): 2.125,
    }
    total = 2 * (sum(CALLED.values()) - CALLED["chrY"]) + 20_000 * sum(
        each - 2 for each in depths.values()
    )
    for (chrom, start), depth in depths.items():
        inside = (found["chrom"] == chrom) & (abs(found["start"] - 1000 * start - 10_000) < 9900)
        assert is_near(inside.sum(), 80_000, depth * 19_800 / total), (chrom, start)
        if start == 60:
            assert set(found["haplotype"][inside & (found["origin"] == "tumour")]) == {1}


def test_a_panel_s_fragments_overlap_its_targets_at_the_depth_asked_for():
    targets = [
        ("chr1", 1000, 1120),
        ("chr1", 1100, 1200),
        ("chr1", 1290, 1300),
        ("chr21", 9000, 9400),
    ]
    write_bed("panel.bed", *targets)
    generate(
        "--regions",
        "panel.bed",
        "--coverage",
        "3000x",
        "--paired",
        100,
        "-o",
        "s.bam",
        "--truth",
        "t.tsv",
    )
    for row in truth_in("t.tsv"):
        assert any(
            (row["chrom"], True, True) == (chrom, int(row["start"]) < end, int(row["end"]) > start)
            for chrom, start, end in targets
        )
    output_of("samtools", "sort", "-o", "sorted.bam", "s.bam")
    lines = output_of("samtools", "depth", "-a", "-b", "panel.bed", "sorted.bam").splitlines()
    depths = np.array([line.split("\t")[2] for line in lines], int)
    assert len(depths) == 610
    assert abs(depths.mean() / 3000 - 1) < 0.03
    assert 0.85 < depths.min() / 3000 < depths.max() / 3000 < 1.15


@pytest.mark.parametrize("has_normal_rows", [False, True])
def test_a_segment_of_one_exon_has_its_depth(has_normal_rows):
    exons = {2000: 0, 4000: 2, 6000: 10, 8000: 1}
    rows = [("chr2", start, start + 120, copies) for start, copies in exons.items()]
    write_bed("p.bed", *rows)
    rows += [("chr2", start + 120, start + 2000, 2) for start in exons if has_normal_rows]
    job = ["--tumour-fraction", 1, "--copy-number", write_bed("cn.bed", *rows)]
    found = truth(*job, "--regions", "p.bed", "--coverage", 3000)
    for start, copies in exons.items():
        for place in start, start + 60, start + 119:
            depth = ((found["start"] <= place) & (place < found["end"])).sum()
            assert depth == pytest.approx(1500 * copies, rel=0.1)


def test_coverage_of_a_whole_genome():
    found = truth("--coverage", 5)
    assert abs(found["length"].sum() / (sum(CALLED.values()) - CALLED["chrY"]) / 5 - 1) < 0.02


def test_duplicates_share_a_molecule_and_its_umi_but_not_its_errors():
    options = ["--duplicates", 0.4, "--umi", 12, "--quality-profile", "linear:10,10"]
    generate("-n", 10_000, *options, "-o", "s.fq", "--truth", "t.tsv")
    rows, lines = truth_in("t.tsv"), Path("s.fq").read_text().splitlines()
    families = collections.defaultdict(set)
    for row, name in zip(rows, lines[::4], strict=True):
        assert name == f"@{row['id']}"
        assert re.fullmatch(rf"synthetic_cfdna_\d{{8}}:{row['umi']}", row["id"])
        families[row["molecule"]].add(
            tuple(row[key] for key in ("umi", "start", "strand", "sequence"))
        )
    assert {len(each) for each in families.values()} == {1}
    assert is_near(10_000 - len(families), 10_000, 0.4)
    assert len({row["umi"] for row in rows}) > 0.995 * len(families)
    assert len(set(lines[1::4])) > 9950


def test_a_sample_s_name_goes_into_the_reads_names_and_the_seed():
    first, second = (truth("-n", 500, "--sample", name) for name in ("P-1", "P-2"))
    assert first["id"][7] == "P-1_00000007"
    assert len(set(first["sequence"]) & set(second["sequence"])) < 3
    assert (truth("-n", 500, "--sample", "P-1")["sequence"] == first["sequence"]).all()
    neural = [succeed(*jobs.reads(2), "--sample", name).stdout.splitlines() for name in "ab"]
    assert (neural[0][0], neural[0][1] != neural[1][1]) == ("@a_00000000", True)


@pytest.mark.parametrize("cycles", ["none", 40, 151])
def test_a_bam_file_has_the_reads_of_the_fastq_file(cycles):
    job = [
        "-n",
        400,
        "--paired",
        cycles,
        "--quality-profile",
        "binned",
        "--umi",
        5,
        "--sample",
        "S",
    ]
    generate(*job, "-o", "s.bam", "--truth", "t.tsv")
    output_of("samtools", "quickcheck", "s.bam")
    assert (
        output_of("samtools", "fastq", "s.bam", stderr=subprocess.DEVNULL) == generate(*job).stdout
    )
    records = records_of("s.bam")
    for row, record in zip(
        truth_in("t.tsv"), records[:: 1 if cycles == "none" else 2], strict=True
    ):
        assert record[11:] == ["RG:Z:S", f"XO:Z:{row['origin']}", f"RX:Z:{row['umi']}"]
        assert abs(int(record[8])) == (0 if cycles == "none" else int(row["length"]))
    # fixmate works the flags, the mates' places and the sizes out again.
    output_of("samtools", "fixmate", "s.bam", "fixed.bam")
    assert [each[:11] for each in records_of("fixed.bam")] == [each[:11] for each in records]


def busy_job():
    write_reference()
    write_bed("cn.bed", ("chr2", 100, 9000, 5))
    Path("in.vcf").write_text(f"chr1\t900\t.\t{genome()['chr1'][899:903]}\tG\t.\t.\t.\n")
    return [
        *["generate", "--fasta", Path("ref.fa").resolve(), "--seed", 3, "-n", 6000, "--paired", 60],
        *["--ff", 0.2, "--tumour-fraction", 0.2, "--trisomy", "chr21", "--duplicates", 0.1],
        *["--umi", 4, "--copy-number", "cn.bed", "--variants", "in.vcf"],
        *["--quality-profile", "binned", "--truth", "@t.tsv.gz", "--report", "@qc.html"],
    ]


@pytest.mark.parametrize("name", ["s.fq.gz", "s.bam"])
def test_the_bytes_do_not_depend_on_threads_batches_shards_or_a_full_disk(name):
    job = [*busy_job(), "-o", f"@{name}"]
    jobs.run_in("whole", job)
    succeed(*jobs.placed("other", job), "--threads", 2, "--batch", 7)
    jobs.shard_and_merge(job, 3)
    stopped = run(
        *jobs.placed("cut", job), "--save-seconds", 0, "--batch", 100, **small_disk(150_000)
    )
    assert "--resume will go on" in stopped.stderr
    assert "resuming after" in jobs.run_in("cut", job, "--resume").stderr
    for folder in "other", "merged", "cut":
        assert jobs.all_bytes(folder) == jobs.all_bytes("whole"), folder


def test_a_killed_job_resumes_to_the_same_bytes():
    job = [*busy_job(), "-o", "@s.bam", "--resume"]
    jobs.run_in("whole", job)
    slow = command(*jobs.placed("cut", job), "--save-seconds", 0, "--batch", 1)
    with subprocess.Popen(slow, stderr=subprocess.DEVNULL) as running:
        while running.poll() is None and jobs.saved_records("cut/s.bam.rt-spool.state") < 20:
            time.sleep(0.002)
        running.kill()
    assert running.returncode == -signal.SIGKILL
    assert "resuming after" in jobs.run_in("cut", job).stderr
    assert jobs.all_bytes("cut") == jobs.all_bytes("whole")


def test_shards_mix_by_the_reference_s_bases_and_not_by_how_it_was_saved():
    clean = Path(write_reference()).read_text()
    Path("saved.fa.gz").write_bytes(gzip.compress(clean.replace("\n", "\r\n").encode()))
    write_reference(genome() | {"chrY": "A" + genome()["chrY"][:-1]}, "other.fa")
    for shard, reference in (0, "ref.fa"), (1, "saved.fa.gz"), (1, "other.fa"):
        generate("-n", 9, "--fasta", reference, "--shard", f"{shard}/2", "-o", f"{reference}.fq")
    assert succeed("merge", "ref.fa.fq", "saved.fa.gz.fq").stdout == generate("-n", 9).stdout
    refuse(2, "its 'fasta' has other contents", "merge", "ref.fa.fq", "other.fa.fq")


def test_alternate_loci_and_decoys_give_nothing_unless_a_panel_names_them():
    bases = genome()["chr2"]
    write_reference({"1": bases, "chr6_GL000250v2_alt": bases[:9000], "hs37d5": bases[9000:]})
    assert set(truth("-n", 300)["chrom"]) == {"1"}
    assert "nothing from 2 alternate loci" in generate("-n", 1).stderr
    assert set(truth("-n", 9, "--regions", write_bed("p.bed", ("hs37d5", 500, 600)))["chrom"]) == {
        "hs37d5"
    }


def test_the_report_counts_each_origin():
    generate(
        "-n", 2000, "--ff", 0.2, "--tumour-fraction", 0.1, "--report", "qc.html", "-o", "t.tsv"
    )
    numbers = json.loads(re.search('id="rt-report">\n(.*)', Path("qc.html").read_text())[1])
    origins = collections.Counter(row["origin"] for row in truth_in("t.tsv"))
    expected = [0, origins["maternal"], origins["fetal"], origins["tumour"], 0]
    assert np.sum(numbers["counts"]["lengths"], axis=0).tolist() == expected
    assert numbers["summary"]["fetal_share"] == pytest.approx(origins["fetal"] / 2000)


def test_the_spellings_that_people_type():
    expected = generate("-n", 1500, "--ff", 0.12).stdout
    assert generate("-n", "1.5k", "--fetal-fraction", "12%").stdout == expected
    assert (
        generate("-n", "0.0015M", "--ff", "12 %", "--conf", ROOT / "conf/cpu.ini").stdout
        == expected
    )
    assert generate("-n", 1500, "--ff", 0.12, "--model", "builtin:plasma").stdout == expected
    assert (
        succeed(*jobs.reads(3), "--fetal-fraction", "30%").stdout
        == succeed(*jobs.reads(3), "--ff", 0.3).stdout
    )


@pytest.mark.parametrize(
    "text",
    [
        "Targets, March\n\nchrom,start,end,gene\n# first\nchr1,100000,100200,A\n,,,\n",
        'track name=panel\r\nbrowser hide all\r\n"1";100000;100200\r\n',
        "\ufeff  chr1   1e+05  100200.0  my gene",
    ],
)
def test_a_bed_file_as_people_save_it(text):
    Path("saved.bed").write_text(text)
    clean = write_bed("clean.bed", ("chr1", 100_000, 100_200))
    assert (
        generate("-n", 5, "--regions", "saved.bed").stdout
        == generate("-n", 5, "--regions", clean).stdout
    )


@pytest.mark.parametrize(
    ("options", "file", "words"),
    [
        (
            "--ff 0.7 --tumour-fraction 0.4",
            "",
            "0.7, and the tumour fraction, 0.4, add up to over 1",
        ),
        ("--ff 120%", "", "--ff: expected a number from 0 to 1"),
        ("-n 1.0005k", "", "expected a whole number"),
        ("--trisomy chr22", "", "--trisomy: ref.fa has no contig 'chr22'"),
        ("--trisomy chr21 --ff 0", "", "--trisomy: the sample has no fetus"),
        ("--trisomy chrY", "", "needs --fetal-sex male"),
        ("--fetal-sex male --tumour-fraction 0.1", "", "the sample has no fetus"),
        ("--sex male --ff 0.1", "", "a male host has no fetal fraction"),
        ("-n 5 --coverage 1", "", "give only one"),
        ("--coverage deep", "", "expected a depth"),
        ("--sample a/b", "", "expected up to 64 letters and digits"),
        ("--paired 50 -o s.bam --output2 b.bam", "", "a BAM file holds both mates"),
        ("-o s.bam.gz", "", "BAM is compressed already"),
        ("-o s.cram", "", "promises another format"),
        ("--regions x", "chr1\t5\t9\nchr9\t5\t9\n", "x:2: ref.fa has no contig 'chr9'"),
        ("--regions x", "chr21\t5\t30001\n", "x:1: it ends at 30001, and chr21 has only 30000"),
        (
            "--regions x",
            "chr1\t5\t9\nchr1\t9\t9\n",
            "x:2: expected a contig, a start and a greater end",
        ),
        ("--regions x", "chr1\t1.23E+04\t20000\n", "x:1: expected a contig"),
        ("--regions x", "chr1\t5\t9\nchr2\n", "x:2: expected a contig"),
        ("--regions x", "# none\n", "x: it has no rows"),
        ("--regions x", "chr1\t50100\t50200\n", "no A, C, G or T in --regions"),
        ("--copy-number x", "chr1\t5\t9\t-0.4\n", "x:1: expected the copies in the fourth column"),
        ("--copy-number x", "chr1\t5\t9\t3\tMYC\n", "x:1: expected maternal, fetal, tumour"),
        ("--copy-number x", "chr1\t5\t9\t3\ttumour\n", "x:1: the sample has no tumour"),
        (
            "--copy-number x",
            "chr1\t5\t9\t3\nchr1\t8\t20\t1\n",
            "two segments of one origin overlap",
        ),
        ("--fasta x", ">a\n" + "ACGT" * 20, "the profile does not fit x"),
        ("--fasta x", ">a\nACGT\nMKVLE\n", "x:3: 'L' is no letter of DNA"),
        ("--fasta x", ">a\nACGT\n>a b\nACGT\n", "two contigs are named 'a'"),
        ("--fasta x", "@a\nACGT\n+\nIIII\n", "this is FASTQ"),
        (
            "--fasta x --fetal-sex male",
            ">a\n" + "ACGT" * 900,
            "--fetal-sex: x has no contig 'chrY'",
        ),
        ("--model builtin:serum", "", "not a model of a family that is installed"),
    ],
)
def test_what_does_not_fit_is_refused(options, file, words):
    Path("x").write_text(file)
    refuse(2, words, "generate", "--fasta", write_reference(), "--seed", 1, *options.split())


def test_the_family_s_options_ask_for_a_reference_and_the_neural_models_write_no_bam():
    refuse(2, "uses no GPU", "estimate", "generate", "--fasta", write_reference())
    refuse(2, "give --fasta FILE", "generate", "--trisomy", "chr21")
    clash = "--gc is for cfdna models, and --fasta for plasma models"
    refuse(2, clash, "generate", "--fasta", write_reference(), "--gc", 0.4)
    refuse(2, "promises another format", *jobs.reads(1), "-o", "s.bam")
