"""A profile gives back the sizes, ends, GC and qualities that it was shown, and nothing private."""

import functools
import http.server
import json
import os
import random
import threading
from pathlib import Path

import numpy as np
import pytest

from harness import output_of, refuse, run, succeed
from plasma import (
    GAP,
    LENGTHS,
    generate,
    genome,
    kmer_shares,
    other_strand,
    size_distance,
    truth,
    write_bed,
    write_reference,
)

TRAIN = ["train", "--model", "builtin:plasma", "--fasta", "ref.fa"]


def gc_of(bases):
    return (bases.count("G") + bases.count("C")) / len(bases)


@functools.cache
def lab_fragments(chrom, count):
    """By plain rejection. R1's end likes TG and R2's likes A, after a C in both. Long fragments
    like GC, and short ones shun it."""
    bases, noise, found = genome()[chrom], random.Random(chrom), []
    while len(found) < count:
        size = max(40, int(noise.gauss(*noise.choice([(140, 15), (170, 8), (170, 8), (340, 40)]))))
        while True:
            start, is_reverse = noise.randrange(1, len(bases) - size), noise.random() < 0.5
            wide = bases[start - 1 : start + size + 1]
            wide = other_strand(wide) if is_reverse else wide
            weight = (1 if wide[1:3] == "TG" else 0.3) * (1 if wide[-2] == "T" else 0.5)
            weight *= (1 if wide[0] == "C" else 0.6) * (1 if wide[-1] == "G" else 0.6)
            if noise.random() >= weight or "N" in wide:
                continue
            if noise.random() < (gc_of(wide) if size >= 250 else 1 - gc_of(wide)) ** 2 * 1.6:
                break
        found.append((chrom, start, start + size, "-" if is_reverse else "+"))
    return sorted(found)


def features(fragments):
    wides = [genome()[chrom][max(start - 2, 0) : end + 2] for chrom, start, end, _ in fragments]
    wides = [
        other_strand(each) if row[3] == "-" else each
        for each, row in zip(wides, fragments, strict=True)
    ]
    sizes, gc = (
        np.array([end - start for _, start, end, _ in fragments]),
        np.array([*map(gc_of, wides)]),
    )
    ends = [
        [each[at : at + 4] for each in side]
        for side in (wides, [*map(other_strand, wides)])
        for at in (0, 2)
    ]
    return (
        sizes,
        [kmer_shares(each) for each in ends],
        (gc[sizes < 250].mean(), gc[sizes >= 250].mean()),
    )


def fragments_from(*arguments):
    found = truth(*arguments)
    return list(zip(*(found[key] for key in ("chrom", "start", "end", "strand")), strict=True))


def as_bed(fragments):
    return write_bed(
        "in.bed", *((chrom, start, end, ".", 0, strand) for chrom, start, end, strand in fragments)
    )


@pytest.mark.tier(sanitized="full")
def test_a_profile_of_one_contig_gives_the_lab_s_fragments_on_another():
    write_reference()
    assert (
        "warning"
        not in succeed(*TRAIN, "--data", as_bed(lab_fragments("chr1", 30_000)), "-o", "lab").stderr
    )
    job = ["-n", 90_000, "--regions", write_bed("p.bed", ("chr2", 0, LENGTHS["chr2"]))]
    sizes, ends, gc = features(lab_fragments("chr2", 30_000))
    learnt, built_in = (
        features(fragments_from(*job, *model)) for model in (["--model", "lab"], [])
    )
    assert size_distance(learnt[0], sizes) < 0.02 < 0.1 < size_distance(built_in[0], sizes)
    for real, own, other in zip(ends, learnt[1], built_in[1], strict=True):
        assert np.corrcoef(real, other)[0, 1] < 0.7 < 0.95 < np.corrcoef(real, own)[0, 1]
    assert learnt[2] == pytest.approx(gc, abs=0.008)
    assert gc[1] - gc[0] > 0.08


def test_a_profile_s_own_fractions_give_its_sample_s_sizes_and_a_fetus_is_shorter():
    fragments = lab_fragments("chr2", 3000)
    write_reference()
    succeed(*TRAIN, "--data", as_bed(fragments), "--ff", 0.4, "-o", "lab")
    found = truth("--model", "lab", "-n", 20_000)
    assert size_distance(found["length"], [end - start for _, start, end, _ in fragments]) < 0.015
    is_fetal = found["origin"] == "fetal"
    assert is_fetal.mean() == pytest.approx(0.4, abs=0.02)
    assert (found["length"][is_fetal] < 150).mean() > 2 * (found["length"][~is_fetal] < 150).mean()


def pair(name, chrom, start, end, strand, extra=0, quality=60, bases=None):
    """Only one nucleosome is proper, as with bwa. R1 scores 40 and then 20, and R2 10."""
    for is_reverse in False, True:
        is_first = is_reverse == (strand == "-")
        flag = (
            1
            + 2 * (end - start < 250)
            + (16 if is_reverse else 32)
            + (64 if is_first else 128)
            + extra
        )
        own, other = (end - 30, start) if is_reverse else (start, end - 30)
        scores = "I" * 10 + "5" * 20 if is_first else "+" * 30
        cells = [
            name,
            flag,
            chrom,
            own + 1,
            quality,
            "30M",
            "=",
            other + 1,
            (end - start) * (-1) ** is_reverse,
        ]
        letters = (bases or genome()[chrom])[own : own + 30]
        yield "\t".join(map(str, [*cells, letters, scores[::-1] if is_reverse else scores])) + "\n"


def write_sam(lines, lengths=LENGTHS):
    header = "".join(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())
    Path("in.sam").write_text(header + "".join(lines))
    return "in.sam"


def some_fragments():
    return lab_fragments("chr1", 300) + lab_fragments("chr2", 300)


def some_pairs(**options):
    return [
        line for i, each in enumerate(some_fragments()) for line in pair(f"f{i}", *each, **options)
    ]


def profile_of(data, *options, **more):
    folder = f"lab{len(list(Path().glob('lab*')))}"
    succeed(*TRAIN, "--data", data, "-o", folder, *options, **more)
    assert os.listdir(folder) == ["config.json"]
    return json.loads(Path(folder, "config.json").read_text())


@pytest.mark.tier(sanitized="full")
def test_every_format_gives_one_profile_and_pairs_that_are_not_called_proper_count():
    write_reference()
    junk = [
        *pair("duplicate", "chr1", 10, 900, "+", extra=1024),
        *pair("secondary", "chr1", 10, 900, "+", extra=256),
        *pair("failed", "chr1", 10, 900, "+", extra=512),
        *pair("repeat", "chr1", 10, 900, "+", quality=3),
        *pair("long", "chr1", 10, 1011, "+"),
        *pair("gap", "chr1", GAP.start - 100, GAP.start + 1, "+"),
    ]
    expected = profile_of(write_sam(some_pairs() + junk))
    assert expected["fragments"] == 600
    assert sum(expected["sizes"]["host"][250:]) > 0.2
    output_of("samtools", "sort", "-o", "in.bam", "in.sam")
    output_of("samtools", "view", "-T", "ref.fa", "-o", "in.cram", "in.bam")
    with open("in.bam") as piped:
        assert (
            profile_of("in.bam")
            == profile_of("in.cram")
            == profile_of("-", stdin=piped)
            == expected
        )
    expected["qualities"] = {"read1": [], "read2": []}
    rows = some_fragments()
    assert profile_of(as_bed(rows)) == expected
    assert profile_of("-", input=Path("in.bed").read_text()) == expected
    finale = [(chrom[3:], start, end, 60, strand) for chrom, start, end, strand in rows]
    assert profile_of(write_bed("in.tsv", *finale, ("1", 5, 200, 3, "+"))) == expected
    mates = [
        (*((c, s, s + 30), (c, e - 30, e))[:: 1 if strand == "+" else -1], strand)
        for c, s, e, strand in rows
    ]
    bedpe = [(*a, *b, "f", 60, strand, "+-"[strand == "+"]) for a, b, strand in mates]
    assert profile_of(write_bed("in.bedpe", *bedpe)) == expected


def test_a_profile_s_qualities_are_the_default_and_a_patient_s_alleles_leave_no_trace():
    write_reference()
    expected = profile_of(write_sam(some_pairs()))
    private = [line.replace("ACG", "ATG") for line in some_pairs()]
    assert private != some_pairs()
    assert profile_of(write_sam(private)) == expected
    job = ["--model", "lab0", "-n", 1, "--paired", 32]
    assert generate(*job).stdout.splitlines()[3::4] == ["I" * 10 + "5" * 22, "+" * 32]
    assert generate(*job, "--quality", 30).stdout.splitlines()[3::4] == ["?" * 32] * 2
    assert generate(*job, "--quality-profile2", "linear:2,2").stdout.splitlines()[7] == "#" * 32


def test_a_cram_file_s_reference_is_never_fetched():
    asked = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    write_reference(name="gone.fa")
    output_of("samtools", "sort", "-o", "in.bam", write_sam(some_pairs()))
    output_of(
        "samtools",
        "view",
        "-T",
        "gone.fa",
        "-O",
        "cram,multi_seq_per_slice=1",
        "-o",
        "in.cram",
        "in.bam",
    )
    Path("gone.fa").rename("ref.fa")
    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = os.environ | {"REF_PATH": f"{address}/%s", "no_proxy": "127.0.0.1"}
        assert profile_of("in.cram", env=environment)["fragments"] == 600
        Path("ticket").write_text(
            json.dumps({"htsget": {"format": "BAM", "urls": [{"url": address}]}})
        )
        assert run(*TRAIN, "--data", "ticket", "-o", "other", env=environment).returncode == 2
        assert asked == []
        os.spawnlpe(
            os.P_WAIT, "samtools", "samtools", "view", "-o", os.devnull, "in.cram", environment
        )
        server.shutdown()
    assert asked != []


def test_coordinates_that_are_a_base_off_get_a_warning():
    moved = [
        (chrom, start + 1, end + 1, strand)
        for chrom, start, end, strand in fragments_from("-n", 20_000)
    ]
    data = as_bed(row for row in moved if row[2] < LENGTHS[row[0]])
    assert "a base off against ref.fa" in succeed(*TRAIN, "--data", data, "-o", "lab").stderr


def cut_short(name):
    output_of("samtools", "view", "-T", write_reference(), "-o", name, write_sam(some_pairs()))
    Path(name).write_bytes(Path(name).read_bytes()[:-20])
    return name


def of_another_reference():
    write_reference({name: other_strand(bases) for name, bases in genome().items()}, "other.fa")
    output_of("samtools", "view", "-T", "other.fa", "-o", "in.cram", write_sam(some_pairs()))
    return "in.cram"


def panel():
    noise = random.Random(1)
    starts = [9000 + noise.randrange(200) for _ in range(500)] + [*range(0, 40_000, 400)]
    return as_bed(("chr1", start, start + noise.randint(140, 180), "+") for start in starts)


def single_reads():
    return write_sam(
        f"r\t0\tchr2\t{i * 90 + 1}\t60\t{100 + i % 50}M\t*\t0\t0\t*\t*\n" for i in range(900)
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (
            lambda: write_sam(some_pairs(), LENGTHS | {"chr2": 90_001}),
            "its chr2 has 90001 bases, and that of ref.fa has 90000",
        ),
        (
            lambda: write_sam(some_pairs(bases=genome()["chr1"][::-1])),
            "its reads do not match ref.fa",
        ),
        (lambda: as_bed([("chr2", 89_900, 90_100, "+")]), "in.bed:1: it ends at 90100"),
        (
            lambda: as_bed(("scaffold", *row[1:]) for row in some_fragments()),
            "that ref.fa lacks, such as 'scaffold'",
        ),
        (
            lambda: as_bed(("chr1", GAP.start + i, GAP.start + 2 * i + 99, "+") for i in range(99)),
            "lie where ref.fa has Ns",
        ),
        (
            lambda: as_bed((c, s, s + 75, d) for c, s, _, d in lab_fragments("chr2", 300)),
            "these look like reads",
        ),
        (lambda: as_bed(some_fragments()[:50]), "50 fragments of the nuclear genome are too few"),
        (
            lambda: write_sam(some_pairs(quality=0)),
            "no fragment that can be used; left out 600 under --min-mapq",
        ),
        (of_another_reference, "has other bases than in ref.fa"),
        (single_reads, "its reads are single"),
        (panel, "give its targets as --regions"),
        (lambda: cut_short("in.bam"), "cut short"),
        (lambda: cut_short("in.cram"), "cut short"),
        (lambda: "ref.fa", "these are sequences; expected aligned pairs"),
    ],
)
def test_data_that_does_not_fit_is_refused(data, words):
    write_reference()
    done = run(*TRAIN, "--data", data(), "-o", "lab")
    assert (done.returncode, Path("lab/config.json").exists()) == (2, False)
    assert words in done.stderr.splitlines()[-1]


def test_a_panel_and_whole_single_reads_are_taken_when_the_user_says_so():
    write_reference()
    assert (
        profile_of(panel(), "--regions", write_bed("p.bed", ("chr1", 9130, 9340)))["fragments"]
        > 500
    )
    assert profile_of(single_reads(), "--fragments")["fragments"] == 900


def test_a_failed_run_removes_only_a_folder_that_it_made():
    write_reference()
    Path("none.bed").write_text("")
    Path("mine").mkdir()
    for folder in "new", "mine":
        refuse(2, "none.bed", *TRAIN, "--data", "none.bed", "-o", folder)
    assert Path("mine").is_dir()
    assert not Path("new").exists()


def test_a_profile_is_not_replaced_and_a_damaged_or_later_one_is_refused():
    write_reference()
    saved = profile_of(as_bed(some_fragments()))
    refuse(2, "it is no empty folder", *TRAIN, "--data", "in.bed", "-o", "lab0")
    for change, words in [
        ({"format_version": 2}, "lab0: the profile has version 2, and this rt reads 1"),
        ({"sizes": saved["sizes"] | {"fetal": [0] * 1001}}, "'sizes' is missing or damaged"),
        ({"weights": saved["counts"]}, "'weights' is missing or damaged"),
        ({"qualities": {"read1": [[0, 94, 1]], "read2": []}}, "'qualities' is missing or damaged"),
        ({"ff": 1.5}, "'ff' is missing or damaged"),
    ]:
        Path("lab0/config.json").write_text(json.dumps(saved | change))
        refuse(2, words, "generate", "--model", "lab0", "--fasta", "ref.fa")
