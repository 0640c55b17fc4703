"""No score comes from other bases than the variant's own."""

import os
import random
from pathlib import Path

import pytest

from harness import output_of, rows_of, run, succeed
from variants import JOB, write_vcf

pytestmark = pytest.mark.tier("quick")

TSV = [*JOB, "--window-size", 48, "--layer", 1, "--format", "tsv"]
OTHER = dict(zip("ACGT", "CGTA", strict=True))


def bases_of(seed, length=300):
    return "".join(random.Random(seed).choices("ACGT", k=length))


GENOME = {name: bases_of(name) for name in ("chr1", "chr2", "chrM")}


def fasta_of(genome, width=60):
    return "".join(
        f">{name}\n" + "".join(f"{each[i : i + width]}\n" for i in range(0, len(each), width))
        for name, each in genome.items()
    )


def snvs(name, bases, positions):
    return [f"{name}:{at}:{bases[at - 1]}:{OTHER[bases[at - 1]]}" for at in positions]


def scores(*arguments, **options):
    return [row["rt_score"] for row in rows_of(succeed(*TSV, *arguments, **options).stdout)]


@pytest.fixture(autouse=True)
def _reference(_in_an_empty_folder):
    Path("ref.fa").write_text(fasta_of(GENOME))


@pytest.mark.parametrize("name", ["chr2", "chrM"])
@pytest.mark.parametrize("count", [5, 40])
def test_a_contig_of_another_assembly_gets_no_score_though_some_refs_match(name, count):
    good = snvs("chr1", GENOME["chr1"], range(1, 200))
    write_vcf(good)
    clean = scores()
    bad = snvs(name, GENOME[name], [7]) + snvs(name, bases_of("other"), range(10, 10 + count))
    write_vcf([bad[0], *good, *bad[1:]])
    expected = ["", *clean, *[""] * count]
    assert scores() == expected
    done = succeed(*TSV, "--vcf", "-", input=Path("in.vcf").read_text())
    assert [row["rt_score"] for row in rows_of(done.stdout)] == expected
    assert done.stderr.count(f"records of {name}, REF is not what the FASTA has") == 1


@pytest.mark.parametrize("meta", ["", "##contig=<ID=chr2,length=303>\n"])
def test_a_contig_that_is_shifted_only_near_its_end_gets_no_score(meta):
    other = GENOME["chr2"][:240] + "GAT" + GENOME["chr2"][240:]
    write_vcf(snvs("chr1", GENOME["chr1"], [5]) + snvs("chr2", other, range(1, 295)), meta)
    assert [*map(bool, scores())] == [True] + [False] * 294


def test_a_contig_that_fails_only_after_its_first_scores_fails_the_run():
    filler = [f"chr1:1:{GENOME['chr1'][0]}:<DEL>"] * 20000
    wrong = [f"chr2:9:{OTHER[GENOME['chr2'][8]]}:{GENOME['chr2'][8]}"] * 4
    good = snvs("chr1", GENOME["chr1"], range(1, 20))
    write_vcf([*good, *snvs("chr2", GENOME["chr2"], [7]), *filler, *wrong])
    done = run(*TSV, "-o", "out.tsv")
    assert (done.returncode, Path("out.tsv").exists()) == (2, False)
    assert "4 of 5 records of chr2" in done.stderr


def test_one_wrong_ref_is_forgiven_unless_the_contig_has_another_length_too():
    both = [
        *snvs("chr2", GENOME["chr2"], [7]),
        f"chr2:9:{OTHER[GENOME['chr2'][8]]}:{GENOME['chr2'][8]}",
    ]
    for length, is_scored in ((300, True), (337, False)):
        write_vcf(both + snvs("chr1", GENOME["chr1"], [5]), f"##contig=<ID=chr2,length={length}>\n")
        assert [*map(bool, scores())] == [is_scored, False, True]


def test_plink_s_contig_lengths_are_not_taken_for_another_assembly_s():
    few = snvs("1", GENOME["chr1"], [20, 90]) + snvs("MT", GENOME["chrM"], [50])
    write_vcf(few)
    clean = scores()
    write_vcf(few, "##contig=<ID=1,length=91>\n##contig=<ID=MT,length=51>\n")
    assert scores() == clean
    assert "warning" not in succeed(*TSV).stderr
    # Once the last variant is filtered out, only enough matching REFs outweigh the length.
    write_vcf(few, "##contig=<ID=1,length=191>\n")
    assert scores() == ["", "", clean[2]]
    write_vcf(few + snvs("1", GENOME["chr1"], range(100, 110)), "##contig=<ID=1,length=191>\n")
    assert scores()[:3] == clean


def with_blanks(lines):
    """In the second contig. htslib indexes these files, since their lines are equally long."""
    first = fasta_of({"chr1": GENOME["chr1"]})
    rest, text = GENOME["chr2"], ">chr2\n"
    for line in range(6):
        size = 59 if line in lines else 60
        text += rest[:10] + " " * (line in lines) + rest[10:size] + "\n" if rest else ""
        rest = rest[size:]
    return first + text


EARLIER = {
    "reordered": fasta_of({name: GENOME[name] for name in ("chr2", "chr1", "chrM")}),
    "rewrapped": fasta_of(GENOME, 61),
    "shorter": fasta_of({"chr1": GENOME["chr1"]}),
    "longer": fasta_of(GENOME | {"chr2": GENOME["chr2"] + "ACGT"}),
}


def variants_and_clean_scores():
    write_vcf(
        [*snvs("chr1", GENOME["chr1"], [70, 299]), *snvs("chr2", GENOME["chr2"], [5, 130, 290])]
    )
    return scores()


@pytest.mark.parametrize("name", ["new.fa", "new.fa.gz"])
@pytest.mark.parametrize("earlier", EARLIER)
def test_another_file_s_index_is_not_used_however_new_it_is(earlier, name):
    def save(text):
        Path("new.fa").write_text(text)
        if name.endswith(".gz"):
            output_of("bgzip", "--force", "new.fa")

    clean = variants_and_clean_scores()
    save(EARLIER[earlier])
    output_of("samtools", "faidx", name)
    index = Path(f"{name}.fai").read_text()
    save(fasta_of(GENOME))
    os.utime(name, (0, 0))
    assert (scores("--fasta", name), Path(f"{name}.fai").read_text()) == (clean, index)


@pytest.mark.parametrize("lines", [range(6), [1], [3]], ids=str)
def test_blanks_between_bases_do_not_shift_them(lines):
    clean = variants_and_clean_scores()
    Path("odd.fa").write_text(with_blanks(lines))
    assert scores("--fasta", "odd.fa") == clean
    assert not Path("odd.fa.fai").exists()
    output_of("samtools", "faidx", "odd.fa")
    assert scores("--fasta", "odd.fa") == clean


@pytest.mark.parametrize(
    "text",
    [
        fasta_of(GENOME).replace("\n", "\r\n"),
        fasta_of(GENOME, 300).replace(">", "\n>").replace("chr2", "chr2 more words").strip(),
        fasta_of(GENOME | {"chrM": bases_of(1, 200001)}, 70),
    ],
    ids=["CRLF", "unwrapped", "several blocks"],
)
def test_an_index_that_fits_is_used(text):
    clean = variants_and_clean_scores()
    Path("odd.fa").write_bytes(text.encode())
    output_of("bgzip", "--keep", "odd.fa")
    for name in ("odd.fa", "odd.fa.gz"):
        output_of("samtools", "faidx", name)
        assert "index" not in succeed(*TSV, "--fasta", name).stderr
        assert scores("--fasta", name) == clean


def test_indels_are_scored_where_bcftools_norm_puts_them():
    bases = "G" + "".join(random.Random(1).choices(["A", "AAA", "CACA", "T", "GTGTGT"], k=60))
    Path("ref.fa").write_text(fasta_of({"1": bases}))
    spans = [
        (at, bases[at - 1], bases[at - 1 : at + size]) for at in range(20, 80) for size in (1, 2)
    ]
    indels = [
        f"1:{at}:{a}:{b}" for at, short, long in spans for a, b in ((short, long), (long, short))
    ]
    write_vcf(indels, "##contig=<ID=1>\n")
    moved, in_place = scores(), scores("--left-align=false")
    named = [line.split("\t") for line in Path("in.vcf").read_text().splitlines()]
    lines = [
        "\t".join([*row[:2], str(i), *row[3:]] if i > 2 else row) for i, row in enumerate(named)
    ]
    normal = output_of("bcftools", "norm", "-f", "ref.fa", "-", input="\n".join(lines) + "\n")
    records = [line for line in normal.splitlines() if line[0] != "#"]
    records.sort(key=lambda line: int(line.split("\t")[2]))
    assert moved == scores("--left-align=false", "--vcf", "-", input="\n".join(records) + "\n")
    assert moved != in_place
