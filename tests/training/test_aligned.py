"""A cfDNA model learns from aligned fragments, by the reference's bases, and keeps their sizes."""

import json
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import chi_square_passes, output_of, refuse, rows_of, succeed, truth
from training import metrics, saved, write_reads

GENOME = "".join(random.Random(1).choices("ACGT", k=24000))
TINY = ["--model", "random:cfdna", "--width", 16, "--layers", 1, "--heads", 2, "--inner", 16]
BRIEF = ["train", *TINY, "--seed", 1, "--steps", 2, "--batch", 4]


def other_strand(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def bases_of(fragment, genome=GENOME):
    start, end, strand = fragment
    return genome[start:end] if strand == "+" else other_strand(genome[start:end])


def write_reference(genome=GENOME):
    Path("ref.fa").write_text(f">chr1\n{genome}\n")
    return ["--fasta", "ref.fa"]


def write_bed(fragments):
    Path("in.bed").write_text("".join(f"chr1\t{a}\t{b}\t60\t{c}\n" for a, b, c in fragments))
    return ["--data", "in.bed"]


def write_pairs(name, fragments, genome=GENOME, cycles=30):
    lines = [f"@SQ\tSN:chr1\tLN:{len(genome)}"]
    for i, (start, end, strand) in enumerate(fragments):
        flags = (99, 147) if strand == "+" else (163, 83)
        places = (start, end - cycles)
        for flag, at, mate, sign in zip(flags, places, places[::-1], (1, -1), strict=True):
            cells = [f"r{i}", flag, "chr1", at + 1, 60, f"{cycles}M", "=", mate + 1]
            cells += [sign * (end - start), genome[at : at + cycles], "*"]
            lines.append("\t".join(map(str, cells)))
    Path("unsorted.sam").write_text("\n".join(lines) + "\n")
    output_of("samtools", "sort", "--output-fmt-option", "no_ref=1", "-o", name, "unsorted.sam")
    return ["--data", name]


def scattered(count, lengths, span=(0, 20000)):
    draws = random.Random(2)
    starts = sorted(draws.sample(range(*span), count))
    return [(at, at + draws.choice(lengths), draws.choice("+-")) for at in starts]


@pytest.mark.tier("quick")
def test_every_format_gives_the_weights_of_the_reference_s_bases_on_r1_s_strand():
    fragments = scattered(8, range(31, 70))
    job = [*BRIEF, "--validation", 0]
    succeed(*job, "--data", write_reads([bases_of(each) for each in fragments]), "-o", "raw")
    inputs = [write_pairs(f"in.{kind}", fragments) for kind in ("sam", "bam", "cram")]
    for i, data in enumerate([*inputs, write_bed(fragments[::-1])]):
        succeed(*job, *write_reference(), *data, "-o", i)
        assert saved(str(i)) == saved("raw"), data
        assert saved(str(i), "sizes.json") == saved("raw", "sizes.json")
    with subprocess.Popen(["cat", "in.bam"], stdout=subprocess.PIPE) as pipe:
        succeed(*job, "--fasta", "ref.fa", "--data", "-", "-o", "piped", stdin=pipe.stdout)
    assert saved("piped") == saved("raw")


@pytest.mark.tier("quick")
def test_data_and_options_that_do_not_go_together_are_refused():
    fragments = scattered(4, range(40, 60))
    job, fasta, bed = [*BRIEF, "-o", "out"], write_reference(), write_bed(fragments)
    refuse(2, "give --fasta FILE", *job, *bed)
    refuse(2, "give --fasta FILE", *job, *write_pairs("in.bam", fragments))
    refuse(2, "give --fasta FILE", *job, "--data", "-", input=Path("in.bed").read_text())
    refuse(2, "--reference takes a genome", *job, *bed, *fasta, "--reference")
    refuse(2, "expected BAM, CRAM, SAM or BED", *job, "--data", write_reads(["ACGT"]), *fasta)
    refuse(2, "every fragment is over 9 bases", *job, *bed, *fasta, "--max-length", 9)


@pytest.mark.tier("quick")
def test_a_run_resumes_only_with_the_same_fragments_and_reference():
    fragments = scattered(40, range(40, 60))
    job = [*BRIEF, "--schedule", "constant", "--keep", "last", *write_reference()]
    job += write_bed(fragments)
    succeed(*job, "--steps", 4, "-o", "whole")
    succeed(*job, "-o", "parts")
    succeed(*job, "--steps", 4, "-o", "parts", "--resume")
    assert saved("parts") == saved("whole")
    write_reference(other_strand(GENOME))
    refuse(2, "another 'data'", *job, "-o", "parts", "--resume")
    write_reference()
    write_bed(fragments[1:])
    refuse(2, "another 'data'", *job, "-o", "parts", "--resume")


# Private alleles

TARGETS = (1000, 5000)
SITES = [target + offset for target in TARGETS for offset in (20, 26, 32, 38, 44)]
DONOR = "".join(
    "CGTA"["ACGT".index(base)] if at in SITES else base for at, base in enumerate(GENOME)
)
PANEL = [(at, at + 60, strand) for at in TARGETS for strand in "+-"] * 16


def sites_found(folder, genome):
    """Where a read has that genome's allele, with the ten bases on each side of it."""
    text = " ".join(row["sequence"] for row in truth("--model", folder, "-n", 200, "--seed", 1))
    text += " " + other_strand(text)
    return [at for at in SITES if genome[at - 10 : at + 11] in text]


def sites_with_allele(folder):
    """Where a read that comes from a target has the donor's base."""
    found = set()
    for row in truth("--model", folder, "-n", 200, "--seed", 1):
        for read in (row["sequence"], other_strand(row["sequence"])):
            for start in TARGETS:
                if sum(a == b for a, b in zip(read, GENOME[start:], strict=False)) >= 50:
                    inside = [at for at in SITES if start <= at < start + len(read)]
                    found |= {at for at in inside if read[at - start] == DONOR[at]}
    return sorted(found)


@pytest.mark.tier("usual", sanitized="full")
def test_private_alleles_come_back_from_raw_sequences_and_never_from_a_bam_file():
    job = ["train", *TINY, "--width", 32, "--inner", 64, "--seed", 1, "--steps", 1500, "--batch", 8]
    job += ["--rate", 1e-2, "--dropout", 0, "--validation", 0]
    succeed(*job, *write_reference(), *write_pairs("donor.bam", PANEL, DONOR), "-o", "aligned")
    assert sites_found("aligned", GENOME) == SITES
    assert sites_with_allele("aligned") == []

    reads = write_reads([bases_of(each, DONOR) for each in PANEL])
    assert "has memorised" in succeed(*job, "--data", reads, "-o", "raw").stderr
    assert sites_with_allele("raw") == SITES


@pytest.mark.tier("quick")
def test_private_alleles_change_no_byte_of_the_model_s_folder():
    for name, genome in [("donor", DONOR), ("plain", GENOME)]:
        succeed(*BRIEF, *write_reference(), *write_pairs("in.bam", PANEL, genome), "-o", name)
        assert (DONOR[1000:1030] in output_of("samtools", "view", "in.bam")) == (name == "donor")
    files = [
        {each.name: each.read_bytes() for each in Path(n).iterdir()} for n in ("donor", "plain")
    ]
    assert files[0] == files[1]


# Holding out


def tiles(start, end, step):
    return [(at, at + 3 * step, "+") for at in range(start, end - 3 * step + 1, step)]


@pytest.mark.parametrize(
    ("fragments", "share", "step", "probes"),
    [
        pytest.param(tiles(0, 400, 20), 0.2, 20, range(200, 400, 20), id="one target"),
        pytest.param(
            tiles(0, 80, 20) * 3 + tiles(100, 180, 20) * 2 + tiles(200, 280, 20) * 3,
            0.1,
            20,
            range(20, 280, 40),
            id="three targets",
        ),
        pytest.param(tiles(0, 22000, 80), 0.3, 80, range(9760, 10400, 80), id="no gap"),
    ],
)
def test_no_base_is_in_both_a_training_and_a_validation_fragment(fragments, share, step, probes):
    """A stretch of the reference is in a set if changing it changes that set's loss."""
    job = [*BRIEF, *write_bed(fragments), "--fragments", "--validation", share]
    job += ["--steps", 1, "--batch", len(fragments), "--rate", 0]

    def losses(genome, folder):
        succeed(*job, *write_reference(genome), "-o", folder)
        found = metrics(folder)
        return found["loss"], found["validation_loss"]

    usual = losses(GENOME, "usual")
    changes = set()
    for at in probes:
        changed = losses(GENOME[:at] + "G" * step + GENOME[at + step :], str(at))
        changes.add((changed[0] != usual[0], changed[1] != usual[1]))
    assert changes - {(False, False)} == {(True, False), (False, True)}


@pytest.mark.tier("quick")
def test_a_shallow_sample_has_the_share_held_out_that_was_asked_for():
    data = write_bed([(at, at + 40 + at % 7, "+") for at in range(0, 20000, 50)])
    told = succeed(*BRIEF, *write_reference(), *data, "--validation", 0.1, "-o", "out").stderr
    assert "360 examples and 40 for validation" in told


# Lengths and GC


def test_the_longest_fragment_can_be_raised_in_a_new_model_and_in_fine_tuning():
    fragments = [(0, 100, "+"), (200, 453, "+"), (1000, 2000, "-")]
    reads = ["--data", write_reads([bases_of(each) for each in fragments]), "--validation", 0]
    aligned = [*write_reference(), *write_bed(fragments), "--validation", 0]
    for name, data in [("raw", reads), ("usual", aligned)]:
        told = succeed(*BRIEF, *data, "-o", name).stderr
        assert "left out 2 fragments of over 252 bases; the longest has 1000" in told
    assert json.loads(saved("usual", "config.json"))["max_seq_len"] == 256
    tuning = ["train", "--model", "usual", "--steps", 1, "--seed", 1]
    for name, job in [("new", [*BRIEF, *reads]), ("tuned", [*tuning, *aligned])]:
        assert "left out" not in succeed(*job, "--max-length", 1000, "-o", name).stderr
        assert json.loads(saved(name, "config.json"))["max_seq_len"] == 1004
        rows = truth("--model", name, "-n", 20, "--seed", 1)
        assert {len(row["sequence"]) for row in rows} == {100, 253, 1000}


KINDS = {(20, 25): 500, (20, 50): 250, (30, 90): 200, (25, 100): 50}


@pytest.fixture
def model():
    """Trained on KINDS: so many fragments of each length and GC percent"""
    reads = [
        ("G" * (length * gc // 100)).ljust(length, "A")
        for (length, gc), count in KINDS.items()
        for _ in range(count)
    ]
    succeed(*BRIEF, "--data", write_reads(reads), "--validation", 0, "-o", "model")
    return ["--model", "model", "--seed", 1]


def kinds_in(rows):
    return Counter((int(row["length"]), int(float(row["target_gc"]) * 100 + 1e-6)) for row in rows)


@pytest.mark.tier("quick")
def test_the_data_s_lengths_and_gc_are_the_defaults_and_options_override_each(model):
    kinds = {(length, min(gc, 99)): count for (length, gc), count in KINDS.items()}
    assert {(a, b): c for a, b, c in json.loads(saved("model", "sizes.json"))["counts"]} == kinds
    found = kinds_in(truth(*model, "-n", 2000))
    assert found.keys() == kinds.keys()
    assert chi_square_passes([found[each] for each in kinds], list(kinds.values()))
    assert kinds_in(truth(*model, "-n", 200, "--gc", 0.4)).keys() == {(20, 40), (25, 40), (30, 40)}
    assert kinds_in(truth(*model, "-n", 50, "--length", 5)).keys() == {(5, 25), (5, 50)}
    assert kinds_in(truth(*model, "-n", 50, "--length", 40)).keys() == {(40, 90)}


@pytest.mark.tier("quick")
def test_a_fetal_fraction_takes_plasma_s_lengths_or_is_warned_of(model):
    done = succeed("generate", *model, "-n", 20, "--ff", 0.5, "--format", "tsv")
    assert "the lengths are those of --length plasma" in done.stderr
    assert {row["origin"] for row in rows_of(done.stdout)} == {"fetal", "maternal"}
    done = succeed("generate", *model, "-n", 20, "--ff", 0.5, "--length", "data", "--format", "tsv")
    assert "only --length plasma simulates a fetal fraction" in done.stderr
    assert {row["length"] for row in rows_of(done.stdout)} <= {"20", "25", "30"}


@pytest.mark.tier("quick")
def test_without_the_counts_or_by_the_first_rules_the_defaults_are_the_usual_ones(model):
    usual = ["-n", 5, "--length", "plasma", "--gc", 0.42]
    assert truth(*model, "-n", 5, "--rules", 1) == truth(*model, *usual, "--rules", 1)
    expected = truth(*model, *usual)
    Path("model/sizes.json").unlink()
    assert truth(*model, "-n", 5) == expected
    refuse(2, "this model has no sizes.json", "generate", *model, "--length", "data")
    succeed(*BRIEF, "--data", write_reference()[1], "--reference", "--validation", 0, "-o", "drawn")
    assert not Path("drawn/sizes.json").exists()


@pytest.mark.tier("quick")
def test_shards_merge_only_if_they_drew_from_the_same_counts(model):
    def shard(name, index, *options):
        succeed("generate", *model, "-n", 6, "--shard", f"{index}/2", "-o", name, *options)
        return name

    first = shard("0.fq", 0)
    succeed("merge", first, shard("1.fq", 1), "-o", "merged.fq")
    assert Path("merged.fq").read_text() == succeed("generate", *model, "-n", 6).stdout
    refuse(2, "'length'", "merge", first, shard("a.fq", 1, "--length", "plasma"), "-o", "x.fq")
    refuse(2, "'gc'", "merge", first, shard("b.fq", 1, "--gc", 0.42), "-o", "x.fq")
    Path("model/sizes.json").write_text('{"format_version": 1, "counts": [[20, 25, 1]]}')
    refuse(2, "of another job", "merge", first, shard("c.fq", 1), "-o", "x.fq")


@pytest.mark.tier("quick")
def test_counts_that_are_damaged_or_newer_are_refused(model):
    for version, counts, words in [
        (2, [[20, 25, 1]], "from a later version"),
        (1, [], "expected a format_version and counts"),
        (1, [[20, 25, 1], [253, 25, 1]], "row 2 of the counts: expected a length from 1 to 252"),
        (1, [[20, 100, 1]], "row 1"),
        (1, [[20, 25, 2**62]] * 2, "row 2"),
    ]:
        text = json.dumps({"format_version": version, "counts": counts})
        Path("model/sizes.json").write_text(text)
        refuse(2, words, "generate", *model)
