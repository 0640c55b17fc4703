"""bench/run --publish writes one run's table and chart, or nothing."""

import json
import math
import re
from dataclasses import asdict
from pathlib import Path

import pytest

import publish
from harness import ROOT
from timing import Part

pytestmark = pytest.mark.tier("quick", sanitized="never", reason="it runs no C")

BEFORE = "Above\n<!-- speeds -->\nStale\n<!-- end -->\nBelow\n"


def measured(job, *rounds, **changes):
    part = Part(1, False, False, None, None, Path())
    for rate, peers in rounds:
        part.compare(job, "reads", "Timed", rate, peers)
    comparisons = [asdict(each) for each in part.comparisons.values()]
    how = {"hardware": "A chip", "commit": "abcdef012", "date": "2020-01-02", "inputs": []}
    return how | {"rounds": len(rounds), "failures": [], "comparisons": comparisons} | changes


@pytest.fixture
def page():
    for folder in "docs", "bench":
        Path(folder).mkdir()
    Path(publish.PAGE).write_text(BEFORE)
    return Path(publish.PAGE)


def test_each_row_has_medians_and_the_fastest_peer(page):
    rounds = [(90, {"A": 1, "B": 4}), (10, {"A": 50, "B": 5}), (20, {"A": 2, "B": 6})]
    saved = {
        "slow": measured("Slow <job>", (1, {"Gone": math.nan, "C": 4})),
        "fast": measured("Fast", *rounds),
        "other": measured("Other", (1, {"A": 1})),
    }
    publish.publish(saved, ["fast", "slow"], Path())
    assert page.read_text().splitlines() == [
        *("Above", "<!-- speeds -->", ""),
        "Medians of up to 3 runs on **A chip**, 2020-01-02, at commit abcdef0.",
        *("", "| Job | rt | Best peer | Ratio | Method |", "|---|---|---|---|---|"),
        "| Fast | 20 reads/s | 5, B | 4.0 | Timed |",
        "| Slow <job> | 1 reads/s | 4, C | 0.2 | Timed |",
        *("", "<!-- end -->", "Below"),
    ]
    chart = Path(publish.CHART).read_text()
    fast, slow = (
        [float(each) for each in bar]
        for bar in re.findall(r'<rect x="(\S+)" y="\S+" width="(\S+)"', chart)
    )
    assert (sum(slow), slow[1]) == (fast[0], fast[1])
    assert "Slow &lt;job&gt;" in chart


@pytest.mark.parametrize(
    "fault", [None, {"failures": ["a peer failed"]}, {"comparisons": []}, {"hardware": "Another"}]
)
def test_a_part_that_is_missing_failed_or_ran_elsewhere_stops_it(page, fault):
    saved = {"first": measured("First", (2, {"A": 1}))}
    if fault:
        saved["second"] = measured("Second", (2, {"A": 1}), **fault)
    with pytest.raises(SystemExit, match=r"bench/run second$"):
        publish.publish(saved, ["first", "second"], Path())
    assert page.read_text() == BEFORE
    assert not Path(publish.CHART).exists()


def test_the_manual_has_the_published_figures():
    run = json.loads((ROOT / publish.PUBLISHED).read_text())
    page = (ROOT / publish.PAGE).read_text()
    assert publish.fill(page, run) == page
    assert publish.draw(run) == (ROOT / publish.CHART).read_text()
