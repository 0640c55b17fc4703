"""Rankings, limits, the table of devices and measured efficiencies."""

import hashlib
import json
import re
from pathlib import Path

import pytest

from estimates import CARD, estimate, figures, write_table
from harness import ROOT, TINY, refuse, succeed
from proteins import ESM2, random_protein, write
from reports import report_of

pytestmark = pytest.mark.tier("quick")

PUBLISHED = ["generate", "--model", "random:cfdna", "--length", 165, "--speculate", 0]
SMALL = ["generate", "--model", TINY, "-n", 8, "--length", 20]
NAMED = {"reported_as": "X1, X1 Max"}


def test_devices_are_ranked_by_time_and_by_cost():
    result = estimate(
        *PUBLISHED,
        *("-n", 6400, "--batch", 32),
        cpu={"dollars_per_hour": 1},
        slow={"bandwidth_gb_s": 500, "dollars_per_hour": 0.1},
        unpriced={"bandwidth_gb_s": 1000},
        fast={"dollars_per_hour": 3},
        small={"memory_gb": 0.7, "dollars_per_hour": 0},
    )
    assert result["by_time"] == ["fast", "unpriced", "slow", "cpu"]
    assert result["by_cost"] == ["slow", "fast", "cpu"]
    fast, small = result["devices"]["fast"]["estimated"], result["devices"]["small"]
    assert fast["dollars"] == pytest.approx(3 * fast["seconds"] / 3600)
    assert (small["fits"], small["limit"], small["estimated"]) == (False, "capacity", None)
    assert "the weights would take 266 MB" in small["reason"]


def test_each_limit_binds_where_it_should():
    cards = {
        "arithmetic": {"bf16_tflops": 1},
        "bandwidth": {"bandwidth_gb_s": 100},
        "launches": {"bandwidth_gb_s": 1e5},
        "capacity": {"memory_gb": 1},
    }
    devices = estimate(*PUBLISHED, "-n", 128, **cards)["devices"]
    assert {key: devices[key]["limit"] for key in cards} == {key: key for key in cards}
    # 0.4 GB less the weights, at 168 positions of 43,008 bytes, in rounds of equal size
    assert (devices["capacity"]["batch"], devices["launches"]["batch"]) == (16, 128)
    tiny = estimate("generate", "--model", TINY, "-n", 4096, "--length", 5, card={})
    assert tiny["devices"]["card"]["limit"] == "host"


def test_a_batch_or_a_record_may_not_fit():
    small = {"memory_gb": 1}
    card = estimate(*PUBLISHED, "-n", 128, "--batch", 128, card=small)["devices"]["card"]
    assert re.search(r"a batch of 128 needs .* use 18 or less", card["reason"])
    job = ["embed", "--model", "random:esm2-150m", write({"a": "MKT", "b": random_protein(30000)})]
    devices = estimate(*job, small=small, large={})["devices"]
    assert [devices[key]["fits"] for key in ("small", "large")] == [False, True]
    assert "1 or more of the proteins" in devices["small"]["reason"]


@pytest.mark.tier("full")
def test_no_card_has_int4():
    result = estimate(*SMALL, "--precision", "int4", card={})
    assert (result["by_time"], result["devices"]["card"]["limit"]) == (["cpu"], None)


def test_the_shipped_table_gives_an_h100_its_measured_rates():
    """They were measured without fused products."""
    write_table()
    cards = (ROOT / "conf/devices.ini").read_text().split("[a100_sxm]")[0].split("[h100_sxm]")[1]
    cards = cards.replace("fused_products = yes", "")
    Path("devices.ini").write_text(Path("devices.ini").read_text() + "[h100]" + cards)
    for batch, measured in {1: 12.4, 128: 1080, 4096: 3050}.items():
        job = [*PUBLISHED, "-n", batch, "--devices", "devices.ini", "--json"]
        found = json.loads(succeed("estimate", *job).stdout)["devices"][1]["estimated"]
        assert found["records_per_second"] == pytest.approx(measured, rel=0.1)


def test_the_table_is_found_and_every_figure_is_called_an_estimate():
    """In f32, the processor is measured once."""
    text = succeed("estimate", *SMALL, "--precision", "f32", "--threads", 1, backend="cuda").stdout
    assert "Every figure is an estimate." in text
    assert str(ROOT / "conf/devices.ini") in text
    rows = [line for line in text.splitlines() if line.endswith("% assumed")]
    assert len(rows) == 11
    assert {"H100 SXM", "A4000", "This CPU"} <= {row.split("  ")[0] for row in rows}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("bf16_tflops = 300", "bf16_tflop = 300"), "devices.ini:9: unknown key 'bf16_tflop'"),
        (("f32_tflops = 20", ""), "[card] needs the key 'f32_tflops'"),
        (("memory_gb = 80", "memory_gb = 80 GB"), "devices.ini:7: memory_gb: expected a number"),
        (("= 2000", "= 2e12"), "bandwidth_gb_s: expected a number from 0.001 to 1000000"),
        (("= 2000", "= 0"), "bandwidth_gb_s: expected a number"),
        (("[card]", "[table]\nformat_version = 2\n[card]"), "reads version 1, not 2"),
    ],
)
def test_a_fault_in_the_table_is_named(change, words):
    table = write_table(card={})
    Path("devices.ini").write_text(Path("devices.ini").read_text().replace(*change))
    refuse(2, words, "estimate", *SMALL, *table)


def made_up(name="report.json", rate=50, **changes):
    """A real report of SMALL's job, with a rate that no clock gave."""
    report = report_of(*SMALL, "--batch", 4, "--threads", 1) | changes
    report["measurements"]["records_per_second"] = rate
    Path(name).write_text(json.dumps(report))
    return report


def test_a_report_gives_its_own_job_its_rate_and_scales_the_others():
    made_up()
    job = [*SMALL, "--batch", 4, "--speculate", 0]
    devices = estimate(*job, "--measured", "report.json", card={})["devices"]
    assert devices["cpu"]["estimated"]["records_per_second"] == pytest.approx(50, rel=1e-6)
    efficiency = devices["cpu"]["efficiency"]
    assert [efficiency[key] for key in ("source", "report", "is_recounted")] == [
        "measured",
        "report.json",
        True,
    ]
    assert devices["card"]["efficiency"]["source"] == "assumed"
    other = [*PUBLISHED, "-n", 2]
    assert figures(*other, "--measured", "report.json")["run_seconds"] == pytest.approx(
        figures(*other)["run_seconds"] / efficiency["speed_over_assumed"]
    )


def test_a_report_whose_input_has_changed_is_not_counted_again():
    job = ["embed", "--model", ESM2, write({"a": "MKT"})]
    report = report_of(*job, "--threads", 1)
    report["inputs"]["input"]["sha256"] = hashlib.sha256(Path(job[-1]).read_bytes()).hexdigest()
    Path("report.json").write_text(json.dumps(report))
    for protein, is_same in {"MKT": True, "MKV": False}.items():
        write({"a": protein})
        found = estimate(*job, "--measured", "report.json")["devices"]["cpu"]["efficiency"]
        assert found["is_recounted"] is is_same


def test_paths_in_an_ini_file_are_from_the_current_folder():
    made_up()
    Path("conf").mkdir()
    Path("conf/my.ini").write_text("[estimate]\ndevices = devices.ini\nmeasured = report.json\n")
    write_table()
    assert (
        "by report.json, on cpu"
        in succeed("estimate", *SMALL, "--threads", 1, "--conf", "conf/my.ini").stdout
    )


def test_a_report_goes_to_the_card_that_it_names_and_the_likest_one_wins():
    made_up("a.json", backend="cuda", device="Maker X1 Max")
    made_up("b.json", backend="cuda", device="Maker X1 Max", precision="f32", rate=1)
    job = [*SMALL, "--batch", 4, "--speculate", 0, "--measured", "a.json,b.json"]
    devices = estimate(*job, x={"name": "X"}, x1={}, max=NAMED)["devices"]
    assert [key for key in devices if devices[key]["efficiency"]["report"]] == ["max"]
    assert devices["max"]["estimated"]["records_per_second"] == pytest.approx(50, rel=1e-6)


def test_a_report_whose_model_is_not_here_lends_its_share_of_the_ceiling():
    counts = {"flops": 0.25 * CARD["bf16_tflops"] * 1e12, "weight_bytes": 0, "cache_bytes": 0}
    made_up(backend="cuda", device="X1", model="org/elsewhere", rate=8, **counts)
    card = estimate(*SMALL, "--measured", "report.json", card=NAMED)["devices"]["card"]
    assert card["efficiency"]["is_recounted"] is False
    assert card["estimated"]["share_of_ceiling"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"generated_by": "another"}, "not a report of rt bench"),
        ({"schema_version": "2.0.0"}, "schema_version is '2.0.0'"),
        ({"backend": "cuda", "device": "X1 Laptop"}, "no card of devices.ini is 'X1 Laptop'"),
        ({"device_detail": "avx2, 99 threads"}, "with the same --threads"),
        ({"backend": "cuda", "device": "X12"}, "no card of devices.ini is 'X12'"),
        ({"rate": None}, "it has no 'records' or 'records_per_second'"),
        ({"model": "gone", "precision": "f32"}, "be in this job's precision, bf16"),
    ],
)
def test_a_report_that_cannot_be_used_is_refused(changes, words):
    made_up(**changes)
    job = [*SMALL, "--threads", 1, *write_table(card=NAMED), "--measured", "report.json"]
    refuse(2, words, "estimate", *job)
