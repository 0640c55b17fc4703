"""Budget files, against reports that are made up."""

import json
from pathlib import Path

import pytest

from harness import ROOT, TINY, refuse, run
from reports import BRIEF, save_report

pytestmark = pytest.mark.tier("quick")

MEASURED = {
    "cold_snv_seconds": 0.04,
    "single_variant_latency_ms": 40,
    "records_per_second": 5000,
    "peak_host_bytes": 3_000_000_000,
    "share_of_ceiling": 0.72,
    "acceptance_rate": None,
}
CHECK = ["bench", "check", "r.json", "--budget", "b.ini"]


def write(text):
    save_report("r.json", task="score", family="genolewm", measurements=MEASURED)
    Path("b.ini").write_bytes(text.encode())


@pytest.mark.parametrize(
    ("section", "line", "limit", "result"),
    [
        ("at_most", "cold_snv_seconds = 50 ms", 0.05, "held"),
        ("at_most", "cold_snv_seconds = 0.039", 0.039, "missed"),
        ("at_most", "single_variant_latency_ms = 0.03s", 30, "missed"),
        ("at_most", "peak_host_bytes = 3 GB", 3e9, "held"),
        ("at_most", "peak_host_bytes = 2GiB", 2**31, "missed"),
        ("at_least", "records_per_second = 5e3", 5000, "held"),
        ("at_least", "records_per_second = 5001", 5001, "missed"),
        ("at_least", "share_of_ceiling = 75%", 0.75, "missed"),
    ],
)
def test_a_limit_is_read_in_its_unit_and_a_miss_is_status_1(section, line, limit, result):
    write(f"\ufeff[{section.title()}]\r\n  {line.capitalize()} # why\r\n")
    done = run(*CHECK, "--json")
    name = line.split()[0]
    (found,) = json.loads(done.stdout)["budgets"]
    assert found.pop(section) == pytest.approx(limit)
    assert found == {"name": name, "value": MEASURED[name], "result": result}
    assert (done.returncode, done.stderr) == (int(result == "missed"), "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "[at_least]\nrecords_per_second = 5,000",
            "b.ini:2: records_per_second: expected a number",
        ),
        ("[at_least]\nrecords_per_second = 5 ms", "expected a number"),
        ("[at_most]\ncold_snv_seconds = nan", "expected a number"),
        ("[at_most]\npeak_host_bytes = 3 s", "expected a size"),
        ("[at_most]\ncold_snv_second = 1", "did you mean 'cold_snv_seconds'?"),
        ("[most]\ncold_snv_seconds = 1", "[at_most] and [at_least], not [most]"),
        ("[budget]\ntask = embed", "the budgets are for embed, not score"),
        ("[budget]\nformat_version = 2", "reads only version 1"),
        ("[budget]\ntasks = score", "did you mean 'task'?"),
        ("# nothing", "there is nothing under"),
    ],
)
def test_a_faulty_file_is_refused(text, words):
    write(text)
    refuse(2, words, *CHECK)


@pytest.mark.parametrize("name", ["planning_seconds", "acceptance_rate"])
def test_a_budget_for_what_was_not_measured_does_not_pass(name):
    write(f"[at_most]\n{name} = 1")
    done = run(*CHECK)
    assert (done.returncode, done.stdout.splitlines()[1].split()[0]) == (2, "unmeasured")
    assert f"{name} has a budget, but" in done.stderr


def test_a_benchmark_keeps_its_report_when_it_misses_and_reads_the_file_before_it_works():
    job = ["bench", "generate", *BRIEF, "--length", 2, "--budget", "b.ini"]
    write("[at_most]\npeak_host_bytes = 1kB\npeak_device_bytes = 1TB")
    done = run(*job, "--model", TINY)
    results = json.loads(Path("efficiency_report.json").read_text())["budgets"]
    assert (done.returncode, [each["result"] for each in results]) == (1, ["missed", "held"])
    assert "missed     peak_host_bytes" in done.stdout
    write("[at_most]\nrun_seconds = soon")
    refuse(2, "b.ini:2", *job, "--model", "/nonexistent")


@pytest.mark.parametrize(("name", "count"), [("cpu", 7), ("h100", 9)])
def test_the_shipped_budgets_name_only_what_the_benchmark_measures(name, count):
    data = ROOT / "tests/data"
    job = ["score", "--model", data / "genolewm-tiny", "--carbon", data / "carbon-tiny/tied"]
    job += ["--window-size", 94, "--set", "plan.samples=8"]
    done = run(
        "bench", *job, *BRIEF, "--json", "--budget", ROOT / f"conf/budgets/genolewm-{name}.ini"
    )
    results = [each["result"] for each in json.loads(done.stdout)["budgets"]]
    assert (len(results), "unmeasured" in results) == (count, False)
