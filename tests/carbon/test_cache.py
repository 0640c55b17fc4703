"""--cache changes the work that is done, and never a score."""

import random
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness import command, refuse, succeed
from jobs import paused
from reports import report_of
from variants import FOLDER, GENOME, JOB, write_vcf

pytestmark = pytest.mark.tier(sanitized="full")

SMALL = [*JOB, "--window-size", 120, "--format", "tsv"]
CACHED = [*SMALL, "--cache", "deep/cache"]
DATABASE = Path("deep/cache/variants-v1.sqlite")


def snv(position, step=1):
    ref = GENOME["chr1"][position - 1]
    return f"chr1:{position}:{ref}:{'ACGT'[('ACGT'.index(ref) + step) % 4]}"


def insertion(position):
    return f"{snv(position, 0)}GG"


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    shutil.copy(FOLDER / "genome.fasta", "ref.fa")
    write_vcf([snv(1000), insertion(2000), snv(3)])


def had(*arguments):
    """How many windows the cache had. The scores must be those of a run without it."""
    done = succeed(*CACHED, *arguments)
    assert done.stdout == succeed(*SMALL, *arguments).stdout
    assert "warning" not in done.stderr
    return int(done.stderr.split("the variant cache had ")[1].split()[0])


def entries():
    with closing(sqlite3.connect(DATABASE)) as database:
        return database.execute("SELECT count(*) FROM entries").fetchone()[0]


def flops(*arguments):
    return report_of(*arguments)["flops"]


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_a_second_run_computes_nothing(method):
    assert (had("--method", method), had("--method", method)) == (0, 6)
    # What is left is the probe that tells one backend's rounding from another's.
    assert flops(*CACHED, "--method", method) < flops(*SMALL, "--method", method) / 4


def test_a_known_site_needs_no_pass_for_another_snv_and_one_for_an_indel():
    had()
    write_vcf([snv(1000, 2), snv(1000, 3)])
    assert had() == 3
    write_vcf([insertion(1000)])
    assert had() == 1


def test_windows_that_are_the_same_take_one_pass():
    write_vcf([insertion(2000)])
    alone = flops(*SMALL)
    write_vcf([insertion(2000)] * 5)
    assert flops(*SMALL) == alone
    wide = [*SMALL, "--window-size", 4096]
    write_vcf([snv(2000)])
    alone = flops(*wide)
    write_vcf(snv(position) for position in range(1990, 2001))
    assert flops(*wide) < 1.5 * alone


@pytest.mark.parametrize(
    "change",
    [
        ["--layer", 1],
        ["--radius", 3],
        ["--window-size", 132],
        ["--precision", "bf16"],
        ["--method", "likelihood"],
        ["--state", "as_released"],
        ["--model", FOLDER / "untied"],
    ],
)
def test_other_settings_find_nothing(change):
    write_vcf([snv(1000), insertion(2000)])
    assert (had(), had(*change)) == (0, 0)


def test_other_weights_another_config_or_another_reference_find_nothing():
    write_vcf([snv(1000)])
    shutil.copytree(FOLDER / "tied", "model")
    assert (had(), had("--model", "model")) == (0, 2)
    weights, config = Path("model/model.safetensors"), Path("model/config.json")
    data = bytearray(weights.read_bytes())
    data[len(data) // 2] ^= 1
    weights.write_bytes(data)
    assert had("--model", "model") == 0
    config.write_text(config.read_text().replace("500000", "400000"))
    assert had("--model", "model") == 0
    Path("other.fa").write_text(f">chr1\n{GENOME['chr1'][:980]}N{GENOME['chr1'][981:]}\n")
    assert had("--fasta", "other.fa") == 0


def test_the_size_is_bounded_and_the_newest_stay():
    had("--cache-size", "1MiB")
    write_vcf(snv(position) for position in range(100, 2600))
    succeed(*CACHED, "--cache-size", "1MiB", "--window-size", 24)
    assert 1 << 19 < DATABASE.stat().st_size <= 1 << 20
    for position, windows in {2599: 2, 2000: 2, 100: 0}.items():
        write_vcf([snv(position)])
        assert had("--window-size", 24) == windows


def test_a_hit_makes_an_entry_new_again():
    for first in range(100, 3000, 500):
        write_vcf(snv(position) for position in [4000, *range(first, first + 500)])
        succeed(*CACHED, "--cache-size", "1MiB", "--window-size", 24)
        write_vcf([snv(4000)])
        assert had("--window-size", 24) == 2


def test_several_writers_and_a_kill_leave_it_whole():
    write_vcf(snv(position) for position in random.Random(0).choices(range(100, 4900), k=600))
    right = succeed(*SMALL).stdout
    words = command(*CACHED, "--threads", 1, "--batch", 1)
    with paused([*CACHED, "--batch", 1], 300) as victim:
        assert 0 < entries() < 1200
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        others = [subprocess.Popen(words, text=True, **pipes) for _ in range(3)]
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    for found, said in [job.communicate() for job in others]:
        assert found == right
        assert "warning" not in said
    assert had() == 1200


@pytest.mark.tier("full")
def test_a_kill_in_a_transaction_loses_only_that_transaction():
    """SQLite commits by removing its journal."""
    had()
    write_vcf([snv(1000), snv(1500)])
    killer = ["strace", "-f", "-o/dev/null", "-einject=/^unlink:signal=KILL"]
    assert subprocess.run([*killer, *command(*CACHED)], check=False).returncode == -signal.SIGKILL
    assert Path(f"{DATABASE}-journal").exists()
    assert (had(), had()) == (2, 4)


def test_a_damaged_entry_or_file_costs_only_time():
    had()
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute("UPDATE entries SET value = zeroblob(length(value))")
    assert (had(), had()) == (0, 6)
    DATABASE.write_bytes(b"no database" * 1000)
    done = succeed(*CACHED)
    assert done.stdout == succeed(*SMALL).stdout
    assert "going on without the variant cache, which you may delete" in done.stderr
    refuse(
        2,
        "cannot make the variant cache's folder: Not a directory",
        *SMALL,
        "--cache",
        FOLDER / "expected.json",
    )
